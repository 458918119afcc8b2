#!/usr/bin/env bash
# Runs the tests on six ranks: with Ferry's threads, and then as the guest of an MPI without them.
set -euo pipefail
export GTEST_COLOR=no
# shellcheck source=mpi/tests/launch.sh
source mpi/tests/launch.sh

on 6 mpi/tests/ranks "$@"
FUNNELED=1 SEEDS=3 on 6 mpi/tests/ranks '--gtest_filter=-Large.*:*Late*:*Chunks' "$@"
