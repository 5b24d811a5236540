# shellcheck shell=bash
# Source this, from bash or zsh, to put fewsound and its Python on PATH. The first use installs them in .venv.
# FEWSOUND_VENV names an environment of your own, which is used as it is.

FEWSOUND_ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")" && pwd)
if [[ -z ${FEWSOUND_VENV:-} ]]; then
  "$FEWSOUND_ROOT/utils/install.sh" || return
fi
export PATH=${FEWSOUND_VENV:-$FEWSOUND_ROOT/.venv}/bin:$PATH
export PYTHONUTF8=1 PYTHONUNBUFFERED=1
# Have glibc reuse large blocks between training steps instead of handing them back to the kernel.
export MALLOC_MMAP_THRESHOLD_=${MALLOC_MMAP_THRESHOLD_:-268435456}
export MALLOC_TRIM_THRESHOLD_=${MALLOC_TRIM_THRESHOLD_:-1073741824}
