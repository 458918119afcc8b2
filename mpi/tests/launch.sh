# shellcheck shell=bash
# For tests that start ranks on this machine with the launcher that MPIRUN names.

export PATH=$PATH:${MPIRUN%/*} HOME=${HOME:-$TEST_TMPDIR}
# Open MPI's sockets go here, and their paths must be short.
TMPDIR=$(mktemp -d /tmp/ferry-XXXXXX)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
# MPICH ignores these, and needs none of them.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm_rsh_agent=false
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
# Two sandboxed jobs would otherwise choose the same names in /dev/shm.
export OMPI_MCA_btl_vader_backing_directory=$TMPDIR
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct,tcp

# on RANKS COMMAND...
on() { "$MPIRUN" -n "$@"; }
