#!/usr/bin/env bash
# UrbanSound8K, on its ten official folds.
# Takes the options of ../../run.sh. This recipe's settings are in conf/recipes/urbansound8k.yaml.
exec "$(dirname -- "${BASH_SOURCE[0]}")/../../run.sh" --recipe urbansound8k "$@"
