#!/usr/bin/env bash
# Times compiling ferry/ferry.h against the standard headers that it names.
set -euo pipefail
usage='usage: benchmarks/include_time.sh PREFIX, where Ferry is installed'
if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  echo "$usage"
  exit
fi
include=${1:?$usage}/include
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo '#include "ferry/ferry.h"' >"$work/ferry.cc"
g++ -std=c++20 -I"$include" -MM "$work/ferry.cc" | grep -o '[^ ]*/ferry/[^ ]*\.h' |
  xargs grep -hE '^#include <[a-z_]+>' | sort -u >"$work/standard.cc"

for _ in {1..7}; do
  for name in ferry standard; do
    start=$(date +%s%N)
    g++ -std=c++20 -O2 -I"$include" -c "$work/$name.cc" -o /dev/null
    echo $((($(date +%s%N) - start) / 1000000)) >>"$work/$name.ms"
  done
done
median() { sort -n "$work/$1.ms" | sed -n 4p; }
awk -v a="$(median ferry)" -v b="$(median standard)" \
  'BEGIN { printf "ferry.h %d ms, its standard headers %d ms, ratio %.2f (target <= 2)\n", a, b, a / b }'
