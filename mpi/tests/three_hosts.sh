#!/usr/bin/env bash
# Runs heat_mpi over TCP on three hosts made of network namespaces, and then kills one of its ranks.
# It needs root, iproute2, Open MPI 4 and NumPy, so it is run by hand:
#
#   mpi/tests/three_hosts.sh bazel-bin/examples/heat_mpi
set -euo pipefail
names=ferry-host
usage='usage: mpi/tests/three_hosts.sh HEAT_MPI'
if [[ ${1:?$usage} == -h || $1 == --help ]]; then
  echo "$usage"
  exit
fi

# Open MPI calls this script in place of ssh, with an address and a command.
if [[ $1 == 10.* ]]; then
  exec ip netns exec "$names${1##*.}" unshare --uts sh -c "hostname $names${1##*.}; ${*:2}"
fi

heat=$(realpath "$1") self=$(realpath "$0") work=$(mktemp -d)
clean_up() {
  for i in 1 2 3; do ip netns pids $names$i | xargs -r kill -9 && ip netns delete $names$i; done
  rm -rf "$work"
}
for i in 1 2 3; do ip netns add $names$i; done
trap clean_up EXIT
ip -n ${names}1 link add wire type bridge
for i in 2 3; do
  ip -n ${names}1 link add port$i master wire up type veth peer name wire netns $names$i
done
for i in 1 2 3; do
  ip -n $names$i address add 10.0.0.$i/24 dev wire
  for link in lo wire; do ip -n $names$i link set $link up; done
done

on_hosts() {
  "$self" 10.0.0.1 timeout 60 mpirun --allow-run-as-root --bind-to none -n 6 \
    --host 10.0.0.1:2,10.0.0.2:2,10.0.0.3:2 --mca plm_rsh_agent "$self" --mca pml ob1 \
    --mca btl self,vader,tcp --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire \
    --mca mpi_yield_when_idle 1 "$heat" --grid 2x3 --device sim --input "$work/u.npy" "$@"
}

cd "$work"
python3 -c 'import numpy; numpy.save("u.npy", numpy.random.default_rng(1).random((301, 203), "f"))'
on_hosts --steps 40 --output "$work/v.npy"
python3 - <<'END'
import numpy
u = numpy.load("u.npy")
for _ in range(40):
    u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
assert numpy.array_equal(u, numpy.load("v.npy"))
print("The result equals NumPy's.")
END
echo "Bytes that the third host received: $(ip netns exec ${names}3 cat /sys/class/net/wire/statistics/rx_bytes)"

on_hosts --steps 100000000 >log 2>&1 &
job=$!
until grep -q '^grid:' log; do kill -0 $job && sleep 0.2; done
ranks_on() { ip netns pids "$names$1" | xargs -r ps -o pid=,comm= -p | awk '$2 == "heat_mpi" { print $1 }'; }
kill -9 "$(ranks_on 3 | head -1)"
SECONDS=0 status=0
wait $job || status=$?
grep 'exited on signal' log
echo "The job ended with status $status after $SECONDS s."
((status != 0 && status != 124)) && [ -z "$(for i in 1 2 3; do ranks_on $i; done)" ]
