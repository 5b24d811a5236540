#!/usr/bin/env bash
# ESC-50, on its five official folds.
# Takes the options of ../../run.sh. This recipe's settings are in conf/recipes/esc50.yaml.
exec "$(dirname -- "${BASH_SOURCE[0]}")/../../run.sh" --recipe esc50 "$@"
