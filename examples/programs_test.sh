#!/usr/bin/env bash
# Runs programs as a user would: kmeans and the classifiers on files of timestamps, and hello.
# shellcheck disable=SC2317 # `expect` calls the functions.
set -uo pipefail
# shellcheck source=tests/expect.sh
source tests/expect.sh
work=$TEST_TMPDIR
export FERRY_DEVICE=sim

# npy NAME SHAPE OFFSET VALUE...: an array of int64, with OFFSET added to each value.
npy() {
  local value bits
  {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<i8', 'fortran_order': False, 'shape': ($2)}"
    for value in "${@:4}"; do
      for bits in {0..56..8}; do printf '%b' "\\x$(printf %02x $((($3 + value) >> bits & 255)))"; done
    done
  } >"$work/$1.npy"
}
# elements NAME TYPE: the elements of a small array, on one line.
elements() { od -An -v -j128 -t "$2" "$work/$1.npy" | xargs; }

for program in kmeans mlp cnn; do expect 0 "^usage: $program " examples/$program -h; done

npy times '4, 1' 1700000000 0 10 1 13
expect 0 '^inertia: 5$' examples/kmeans --k 2 --input "$work/times.npy" \
  --save-labels "$work/labels.npy" --save-centres "$work/centres.npy"
expect 0 '^0 1 0 1$' elements labels d4
expect 0 '^1700000000.5 1700000011.5$' elements centres f8
expect 1 'save-labels: there is no folder' examples/kmeans --save-labels "$work/none/labels.npy"
npy apart '5, 1' 0 0 1700000003 1 2 1700000004
expect 0 'float32 is too coarse' examples/kmeans --k 2 --input "$work/apart.npy"

pixels=() classes=()
for i in {0..19}; do
  pixels+=($((i % 2 * 9 + i % 3)) $((i % 5)) $((i * 7 % 4)) 3)
  classes+=($((i % 2)))
done
npy near '20, 4' 0 "${pixels[@]}"
npy far '20, 4' 1700000000000000000 "${pixels[@]}"
npy flat '20,' 0 "${classes[@]}"
npy column '20, 1' 0 "${classes[@]}"
# train PROGRAM INPUT LABELS FLAG...
train() { "examples/$1" --input "$work/$2.npy" --labels "$work/$3.npy" --hidden 8 "${@:4}"; }
compare() { diff <(train "$1" near flat) <(train "$1" far column); }
for program in mlp cnn; do
  expect 0 '^test accuracy: 1$' train $program far column
  expect 0 '' compare $program
  expect 1 'the loss is not finite in epoch 2' train $program near flat --rate 1e39
  expect 1 'the loss is not finite on the test rows' train $program near flat --rate 1e39 --epochs 1
done
expect 0 '^42 from sim:0$' examples/hello
exit $status
