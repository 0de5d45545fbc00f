#!/usr/bin/env bash
# The numerical tests on other instruction sets, compilers and versions. `portability.sh PYTHON [PART...]`
# On Debian it needs: clang gcc-aarch64-linux-gnu qemu-user, NEWEST_PYTHON set to a recent interpreter, and
# FREE_THREADED_PYTHON to its build without the GIL.
set -euo pipefail
python=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

numerical() {
  local interpreter=$1
  shift
  "$interpreter" -m pytest -q -n auto --all tests/numpy_api tests/codegen tests/control tests/whole/test_programs.py "$@"
}

in_a_new_environment() {
  "$1" -m venv --clear "$work/venv"
  "$work/venv/bin/python" -m pip install -q -e '.[test]' "$2"
  "$work/venv/bin/python" -m pytest -q -n auto --all
}

for part in ${@:-gcc clang sanitisers aarch64 oldest newest free-threaded}; do
  echo "== $part"
  case $part in
    gcc | clang)
      for width in 16 32 64; do CC=$part numerical "$python" --widest-vectors $width; done ;;
    sanitisers)
      # The tests link with -nostdlib, so the process must have the libraries of the sanitisers.
      libraries=$(for name in asan ubsan stdc++; do gcc -print-file-name=lib$name.so; done | xargs)
      CC="gcc -fsanitize=address,undefined -fno-sanitize-recover=all" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
        LD_PRELOAD="$libraries" numerical "$python" --widest-vectors 64 ;;
    aarch64)
      command -v aarch64-linux-gnu-gcc qemu-aarch64
      "$python" -m pytest -q --all tests/cli/test_export.py -k aarch64 ;;
    oldest) in_a_new_environment python3.11 'numpy==2.0.*' ;;
    newest) in_a_new_environment "${NEWEST_PYTHON:?name a recent Python}" numpy ;;
    free-threaded)
      JITK_TEST_PYTHONS=$python in_a_new_environment "${FREE_THREADED_PYTHON:?name a Python without the GIL}" numpy ;;
    *) echo "no such part: $part" >&2; exit 2 ;;
  esac
done
