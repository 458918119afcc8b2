#!/usr/bin/env bash
# Runs compat/v0_2/ranks.cc on three ranks.
set -euo pipefail
# shellcheck source=mpi/tests/launch.sh
source mpi/tests/launch.sh

on 3 tests/compat_ranks native:0 sim:0
