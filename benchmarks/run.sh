#!/usr/bin/env bash
# Time fewsound beside its peers, and print the ratios. Arguments go to peers.py; see --help.
set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
if [[ -z ${FEWSOUND_VENV:-} ]]; then "$root/utils/install.sh" peers; fi
# shellcheck source=path.sh
. "$root/path.sh"
exec python "$root/benchmarks/peers.py" "$@"
