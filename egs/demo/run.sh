#!/usr/bin/env bash
# Generated struck, rubbed and blown sounds: a demonstration, and no evidence of accuracy.
# Takes the options of ../../run.sh. This recipe's settings are in conf/recipes/demo.yaml.
exec "$(dirname -- "${BASH_SOURCE[0]}")/../../run.sh" --recipe demo "$@"
