#!/usr/bin/env bash
# Runs inside the guest that verbs.sh boots.
set -eu
cd "$(dirname "$0")"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

ulimit -l unlimited -n 8192
ip link set lo up
ip link add roce type dummy
ip address add 198.51.100.1/24 dev roce
ip link set roce up
rdma link add rxe0 type rxe netdev roce

# Soft RoCE has short completion queues, which rxm sizes for this many peers.
export FI_UNIVERSE_SIZE=16
export CI=true YONDER_PROVIDER='verbs;ofi_rxm'
./tests -test.v -test.timeout=50m -test.run='^Test(Conformance|RDMA|Signals)' "$@"
./yonder run -n 4 --transport ofi ./ft -class S
echo 'verbs: all passed'
