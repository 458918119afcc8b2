#!/usr/bin/env bash
# Fuzzes the .npy, .npz and safetensors readers. Needs clang-19 and libclang-rt-19-dev.
# usage: tools/fuzz.sh PREFIX CORPUS_FOLDER [libFuzzer's flags], where Ferry is installed in PREFIX
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefix=$(realpath "${1:?usage: fuzz.sh PREFIX CORPUS_FOLDER [FLAGS]}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$root" "$work/ferry"
clang++-19 -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -I"$work" \
  "$root"/interop/{files_fuzzer,npy,npz,safetensors}.cc "$root"/interop/detail/*.cc \
  -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lferry -l:libminizip.a -lz -o "$work/fuzzer"
TMPDIR=$work "$work/fuzzer" -max_total_time=60 "${@:2}"
