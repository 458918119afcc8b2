#!/usr/bin/env bash
# Runs the programs as a user would.
set -uo pipefail
# shellcheck source=tests/expect.sh
source tests/expect.sh

expect 0 '^  native:0 ' tools/devices
expect 0 '^  (cuda:0 |absent: .*CUDA)' tools/devices
expect 0 '^  library cuBLAS: (/.*/libcublas|missing: .*run on the host)' tools/devices
expect 0 '^  absent: .*no platform|^  absent: the OpenCL loader' env OCL_ICD_VENDORS=/nonexistent tools/devices

expect 0 '^iterations: [0-9]+$' examples/kmeans --k 3
expect 0 '^device: sim:3 ' env FERRY_DEVICE=sim:3 examples/kmeans --k=2
expect 1 "no backend named 'tpu'" examples/kmeans --device tpu:0
expect 1 'not a .npy file' examples/kmeans --input "$0"
expect 2 'positive whole number' examples/kmeans --k 0
expect 2 'unknown option --colour' examples/kmeans --colour

# Two cuts of 510 cells each, which floats cross in both directions.
expect 0 '^halo bytes a step: 8160$' examples/heat --steps 4 --grid 2x2 --devices sim:0,native,sim:1,sim:2 \
  --output "$TEST_TMPDIR/v.npy" --picture "$TEST_TMPDIR/v.png"
expect 0 'PNG' head -c 4 "$TEST_TMPDIR/v.png"
expect 0 '^halo bytes a step: 0$' examples/heat --steps 2 --devices sim --input "$TEST_TMPDIR/v.npy"
expect 2 'has 4 blocks, and --devices lists 1' examples/heat --grid 2x2 --devices sim
expect 2 'such as 2x3' examples/heat --grid 2
expect 1 'there is no folder' examples/heat --devices sim --output /nonexistent/v.npy

expect 2 'positive whole number' examples/resize_images --size 0
tools/devices | grep -q '^  cuda:0 ' || expect 1 'CUDA driver' examples/resize_images

expect 0 '"ratio": [0-9]' benchmarks/compare --device sim:0 --filter acquire/read_write --json
expect 0 '^acquire/alternating_slicing .* none ' benchmarks/compare --device sim:0 --filter slicing
expect 0 'skipped: needs a CUDA device' benchmarks/compare --device sim:0 --filter pool
expect 0 '^pool/4MiB ' benchmarks/compare --device sim:0 --filter kmeans,pool

expect 1 "FAILED: cannot open 'cuda:99'" tests/conformance --device=cuda:99
exit $status
