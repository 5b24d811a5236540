#!/usr/bin/env bash
# RWCP-SSD dry sources: the corpus of Lim, Kim and Kim. The classes are in conf/rwcp_classes.txt.
# Takes the options of ../../run.sh, and for --model dnn the paper's settings in conf/dnn.yaml.
exec "$(dirname -- "${BASH_SOURCE[0]}")/../../run.sh" --recipe rwcp "$@"
