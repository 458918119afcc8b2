#!/usr/bin/env bash
# Runs a program of compat/v0_2 on the host, on sim, and on OpenCL if there is such a device.
set -euo pipefail
devices=(native:0 sim:0)
if [[ $(tools/devices) == *'  opencl:0 '* ]]; then devices+=(opencl:0); fi
TMPDIR=$TEST_TMPDIR "$1" "${devices[@]}"
