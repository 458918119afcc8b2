#!/usr/bin/env bash
# Runs the MPI examples as a user would, beside their twins for one process.
# shellcheck disable=SC2317 # `expect` calls the functions.
set -uo pipefail
# shellcheck source=tests/expect.sh
source tests/expect.sh
# shellcheck source=mpi/tests/launch.sh
source mpi/tests/launch.sh
work=$TEST_TMPDIR

expect 0 '' examples/heat --steps 3 --devices native --output "$work/u.npy"
expect 0 '' examples/heat --steps 5 --devices native --input "$work/u.npy" --output "$work/one.npy" \
  --picture "$work/one.png"
# One cut of 510 cells across and two down, which floats cross in both directions.
expect 0 '^halo bytes a step: 12240$' on 6 examples/heat_mpi --steps 5 --grid 2x3 --input "$work/u.npy" \
  --devices sim,native,sim,sim,sim,native --output "$work/six.npy" --picture "$work/six.png"
expect 0 '' cmp "$work/one.npy" "$work/six.npy"
expect 0 '' cmp "$work/one.png" "$work/six.png"
expect 2 'has 4 blocks, and the job has 2 ranks' on 2 examples/heat_mpi --grid 2x2
# The other rank is waiting for this one when it fails.
expect 1 "no backend named 'tpu'" on 2 examples/heat_mpi --devices native,tpu

# npy FILE SHAPE BYTES: an array of uint8.
npy() { printf "\\x93NUMPY\\x01\\x00\\x76\\x00%-117s\\n%b" "{'descr': '|u1', 'fortran_order': False, 'shape': ($2)}" "$3" >"$1"; }
rows='' labels=''
for i in $(seq 0 81); do
  rows+=$(printf '\\x%02x' $((i % 3 * 20 + i * 7 % 31)) $((i * 11 % 17)) $((i % 3 == 1 ? i % 13 : 9)))
  labels+=$(printf '\\x%02x' $((i % 3)))
done
npy "$work/x.npy" '82, 3' "$rows"
npy "$work/y.npy" '82,' "$labels"
# The last batch has one row, so two ranks have none of it.
flags=(--input "$work/x.npy" --labels "$work/y.npy" --epochs 4 --hidden 8 --batch 16)
losses() { "$@" | awk '/^epoch|^test/ { print $NF }'; }
compare_losses() {
  paste <(losses examples/mlp --device native "${flags[@]}") <(losses on 3 examples/mlp_mpi --device sim "${flags[@]}") |
    awk '{ print; if (NF == 2 && ($1 - $2) ^ 2 < 1e-7) ++same } END { print same " agree" }'
}
expect 0 '^5 agree$' compare_losses

expect 0 '^heat/256_each ' on 2 benchmarks/compare_mpi --filter heat/256,blocks_first
exit $status
