#!/usr/bin/env bash
# Create .venv with the versions in conf/constraints.txt, unless it is up to date.
# Usage: utils/install.sh [EXTRA]
# EXTRA is dev (test and lint tools), export (ONNX), huggingface (outside encoders) or peers (for benchmarks/run.sh).
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."

extra=${1:-recipes}
wanted="$PWD $(cat pyproject.toml conf/constraints.txt utils/install.sh | cksum)"
stamp=.venv/installed-$extra
if [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; then exit 0; fi

# Succeeds if the torch in conf/constraints.txt has a wheel for this Python, and otherwise prints why not.
has_torch_wheel() {
  "$1" - 2>&1 <<'PYTHON'
import platform
import sys
import sysconfig

if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit("it is Python " + platform.python_version())
if platform.python_implementation() != "CPython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("it is not a standard CPython build")
if platform.system() == "Darwin" and platform.machine() != "arm64":
    sys.exit("it is built for Intel Macs, which torch no longer supports")
PYTHON
}

python='' refused=''
for candidate in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11; do
  if ! command -v "$candidate" >/dev/null; then continue; fi
  if reason=$(has_torch_wheel "$candidate"); then
    python=$candidate
    break
  fi
  refused+="not using $candidate: ${reason%%$'\n'*}"$'\n'
done
printf %s "$refused" >&2
if [[ -z $python ]]; then
  echo "error: fewsound needs Python 3.11 to 3.14; install one, or name it in PYTHON. See docs/install.md" >&2
  exit 1
fi

echo "Installing into $PWD/.venv; this happens once, and takes a few minutes." >&2
if [[ -f .venv/location ]] && { [[ $(<.venv/location) != "$PWD" ]] || ! has_torch_wheel .venv/bin/python >/dev/null; }; then
  rm -r .venv # this script made it, but it has been moved, or its Python is gone or unsuitable
fi
if [[ ! -x .venv/bin/pip ]]; then "$python" -m venv .venv; fi
echo "$PWD" >.venv/location
if ! .venv/bin/python -m pip install --constraint conf/constraints.txt --editable ".[recipes,$extra]" >.venv/pip.log 2>&1; then
  tail -n 20 .venv/pip.log >&2
  echo "error: the installation failed; the whole log is $PWD/.venv/pip.log" >&2
  exit 1
fi
# pip writes this folder's path where it may not survive: sh expands a $ or ` in the programs that it starts,
# and in the C locale Python cannot read an accent in a .pth file. Relative paths are safe in both.
.venv/bin/python -I - <<'PYTHON'
import os
import re
from pathlib import Path

for pointer in Path(".venv").glob("lib/*/site-packages/__editable__.fewsound*.pth"):
    pointer.write_text(os.path.relpath("src", pointer.parent) + "\n")
for program in Path(".venv/bin").iterdir():
    if program.is_file() and (text := program.read_bytes()).startswith(b"#!/bin/sh\n'''exec' "):
        program.write_bytes(re.sub(rb"(?<=exec' ).*", rb'"${0%/*}/python" "$0" "$@"', text, count=1))
PYTHON
echo "$wanted" | tee "$stamp" >.venv/installed-recipes
