#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to pytest.
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."
if [[ -z ${FEWSOUND_VENV:-} ]]; then utils/install.sh dev; fi
# shellcheck source=path.sh
. ./path.sh
exec python -m pytest "$@"
