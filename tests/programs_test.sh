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

expect 2 'positive whole number' examples/resize_images --size 0
tools/devices | grep -q '^  cuda:0 ' || expect 1 'CUDA driver' examples/resize_images

expect 0 '"ratio": [0-9]' benchmarks/compare --device sim:0 --filter acquire/read_write --json
expect 0 '^acquire/alternating_slicing .* none ' benchmarks/compare --device sim:0 --filter slicing
expect 0 'skipped: needs a CUDA device' benchmarks/compare --device sim:0 --filter pool
expect 0 '^pool/4MiB ' benchmarks/compare --device sim:0 --filter kmeans,pool

expect 1 "FAILED: cannot open 'cuda:99'" tests/conformance --device=cuda:99
exit $status
