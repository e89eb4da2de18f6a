package settings

import (
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// MaxRanks bounds a job, so that a mistyped size is an error and not an allocation.
const MaxRanks = 1 << 20

// The table. docs/settings.md lists the entries that have a doc, in this order: go test -update rewrites it.
var (
	Transport = define("TRANSPORT", "auto", oneOf("auto", "shm", "tcp", "ofi"), "How ranks talk: `auto`, `shm`, `tcp` or `ofi`. Alike on all ranks.")
	Interface = define("INTERFACE", "", networkInterface, "The network between machines, by name (`eth1`), CIDR or address. Nothing listens elsewhere. Unset, all are tried, the fastest first.")
	Encrypt   = define("ENCRYPT", "auto", encrypt, "`auto` encrypts TCP between machines. `off`, on every rank, trusts the network. `on` encrypts loopback too, and rules out RDMA.")
	Provider  = define("PROVIDER", "", text, "libfabric's provider, as `verbs`, or with a device, as `verbs/mlx5_1`. See [RDMA](rdma.md).")
	Libfabric = define("LIBFABRIC", "libfabric.so.1", text, "libfabric's path.")

	NetworkTimeout = define("NETWORK_TIMEOUT", "30s", duration(time.Second), "How long a machine may be out of reach before its ranks count as failed. At least `1s`.")
	Quorum         = define("QUORUM", "on", toggle("on"), "`off` lets `Shrink` go on without a majority, so that a split network gives two jobs. See [failures](failures.md#a-split-network).")
	StartTimeout   = define("START_TIMEOUT", "2m", duration(time.Millisecond), "How long ranks wait for each other to start.")
	HangTimeout    = define("HANG_TIMEOUT", "10s", duration(time.Millisecond), "How long all ranks may wait under `yondertest` before it reports a hang.")

	Credit     = define("CREDIT", "", Number(4096, math.MaxInt), "Bytes that one rank may leave unmatched at another, from 4096 and alike on all ranks. Unset, 32 MiB divided by the ranks, within 64 KiB to 4 MiB.")
	EagerLimit = define("EAGER_LIMIT", "", Number(1, math.MaxInt), "Bytes in the longest message sent before its receive is posted; capped at 1 MiB and half the credit. Unset, 1 MiB over TCP and otherwise 128 KiB.")
	RingSize   = define("RING_SIZE", "", ringSize, "Bytes in each shared-memory ring: a power of two from 8192 to 16777216. Unset, 1 MiB up to 3 ranks a machine, falling to 32 KiB from 34.")
	SingleCopy = define("SINGLE_COPY", "auto", toggle("auto"), "`off` never reads a long message straight from its sender's memory.")

	Stats       = define("STATS", "off", toggle("on"), "`on` has each rank print its counters when it closes. See [profiling](profiling.md).")
	Trace       = define("TRACE", "", fileOrOff, "A file for the job's timeline.")
	TraceEvents = define("TRACE_EVENTS", "500000", Number(1, math.MaxInt), "Events in a trace, shared equally among the ranks. The default makes about 60 MB.")

	SSH         = define("SSH", "ssh", text, "The launcher's ssh command and its options, split at spaces.")
	PMIxLibrary = define("PMIX_LIBRARY", "libpmix.so.2", text, "PMIx's path.")
	Rank        = define("RANK", "", Number(0, MaxRanks-1), "Without a launcher, this rank, from 0. See [clusters](clusters.md#containers).")
	Size        = define("SIZE", "", Number(1, MaxRanks), "Without a launcher, the number of ranks.")
	Root        = define("ROOT", "", hostPort, "Without a launcher, the `host:port` where rank 0 listens until all have come. Pick a port below 32768.")
	Secret      = define("SECRET", "", text, "What ranks prove to each other. Without a launcher it is required, with 16 characters or more.")
	LocalRank   = define("LOCAL_RANK", "", Number(0, MaxRanks-1), "Set by `yonder run`: the rank's number within its machine.")
	LocalSize   = define("LOCAL_SIZE", "", Number(1, MaxRanks), "Set by `yonder run`: the number of ranks on its machine.")

	// Private: how yonder's own processes talk.
	Claimed  = define("CLAIMED", "", text, "")                  // the launchers that an ancestor has answered to
	Report   = define("REPORT", "", Number(0, math.MaxInt), "") // yonder run asks for reports of this many events
	SideDoor = define("SIDE_DOOR", "", text, "")                // the address of yonder run, for a rank that has lost PMI_FD
	_        = define("PMI", "", text, "")                      // see pmi.ExtensionVariable
)

// foreign are prefixes that are not ours to judge: those of our tests and benchmarks, and what Kubernetes sets for a
// Service named yonder.
var foreign = []string{"YONDER_TEST_", "YONDER_RACE_", "YONDER_PORT", "YONDER_SERVICE_"}

var (
	text = Kind[string]{"text", func(s string) (string, bool) { return s, true }}

	encrypt = Kind[string]{"auto, on or off", func(s string) (string, bool) {
		if on, ok := toggle("on").parse(s); ok {
			return map[bool]string{true: "on", false: "off"}[on], true
		}
		return s, s == "auto"
	}}
	fileOrOff = Kind[string]{"a file's name, or off", func(s string) (string, bool) {
		if on, ok := toggle("on").parse(s); ok {
			return "", !on
		}
		return s, true
	}}
	networkInterface = Kind[string]{"an interface's name or address, or a CIDR such as 10.1.0.0/16", func(s string) (string, bool) {
		_, err := netip.ParsePrefix(s)
		return s, err == nil || !strings.Contains(s, "/")
	}}
	hostPort = Kind[string]{"the host:port at which rank 0 can listen", func(s string) (string, bool) {
		host, port, _ := net.SplitHostPort(s)
		number, err := strconv.ParseUint(port, 10, 16)
		return s, err == nil && number > 0 && host != ""
	}}
	ringSize = Kind[int]{"a power of two from 8192 to 16777216", func(s string) (int, bool) {
		n, ok := Number(8<<10, 16<<20).parse(s)
		return n, ok && n&(n-1) == 0
	}}
)
