#!/usr/bin/env bash
# Code that is built for a newer CPU must have no symbol that the linker could share.
set -uo pipefail
symbols=$(nm -C --defined-only "$@") || exit
grep -q 'ferry::ops::cpu::avx512' <<<"$symbols" || exit
! grep -E ' [TWi] ' <<<"$symbols" | grep -vE 'Eigen_avx|cpu::(avx2|avx512|amx)_'
