#!/usr/bin/env bash
# Runs inside the guest that verbs.sh boots.
set -eu
cd "$(dirname "$0")"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

ulimit -l unlimited -n 8192
ln -s /proc/self/fd /dev/fd
ip link set lo up
ip link add roce type dummy
ip address add 198.51.100.1/24 dev roce
ip link set roce up
rdma link add rxe0 type rxe netdev roce

# Soft RoCE has short completion queues, which rxm sizes for this many peers.
export FI_UNIVERSE_SIZE=16
export CI=true YONDER_PROVIDER='verbs;ofi_rxm'
run_tests() { ./tests -test.v -test.timeout=50m "$@"; }

part() {
	case $1 in
	conformance) run_tests -test.run='^Test(Conformance|Signals)' ;;
	# That opens 2000 endpoints, each of which would clear and register 34 MB, to send 8 bytes.
	lanes) YONDER_TEST_LANES=1 FI_OFI_RXM_BUFFER_SIZE=256 run_tests -test.run='^TestConformance/(NameAndLimits|ThousandLanes)' ;;
	rdma) run_tests -test.run='^TestRDMA' ;;
	ft) ./yonder run -n 4 --transport ofi ./ft -class S ;;
	*) echo "there is no part $1" && false ;;
	esac
}

if (($# == 0)); then set -- ft rdma conformance lanes; fi
for name; do part "$name"; done
echo 'verbs: all passed'
