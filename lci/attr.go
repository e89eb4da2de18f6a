package lci

import (
	"cmp"
	"errors"
	"math"
	"os"
	"strconv"
)

// RuntimeAttr configures a runtime. In every kind of attributes, a zero field takes its value from the variable
// LCI_ATTR_<NAME> as it was when the runtime was made, or else from LCI's default.
type RuntimeAttr struct {
	// ImmNBitsTag (16) and ImmNBitsRcomp (15) bound the tag and remote completion of a put with a signal, and of an
	// injected message. Together they are at most 31.
	ImmNBitsTag, ImmNBitsRcomp int
	// These leave out a default resource.
	NoDefaultDevice, NoDefaultPacketPool, NoDefaultMatchingEngine bool
	// These configure the default resources.
	NetContext     NetContextAttr
	PacketPool     PacketPoolAttr
	Device         DeviceAttr
	MatchingEngine MatchingEngineAttr
	UserContext    any
}

// MaxImmTag returns the greatest tag that fits in ImmNBitsTag.
func (a RuntimeAttr) MaxImmTag() uint64 { return 1<<a.ImmNBitsTag - 1 }

// MaxImmRcomp returns the greatest remote completion that fits in ImmNBitsRcomp.
func (a RuntimeAttr) MaxImmRcomp() Rcomp { return 1<<a.ImmNBitsRcomp - 1 }

// NetContextAttr configures a net context.
type NetContextAttr struct {
	MaxMsgSize    int // of any one buffer: 2^31-1
	MaxInjectSize int // the most that is sent without a packet: 64
	UserContext   any
}

// PacketPoolAttr configures a packet pool.
type PacketPoolAttr struct {
	PacketSize  int // 8192, of which 76 are not payload
	NPackets    int // 65536, made as they are first needed
	UserContext any
}

// DeviceAttr configures a device.
type DeviceAttr struct {
	NetContext *NetContext // the runtime's default
	PacketPool *PacketPool // for arrivals: the runtime's default, or else none
	// Posts beyond these bounds get RetryNoMem. NetMaxSends (64) is on the puts and gets in flight, and NetMaxRecvs
	// (4096) on the network layer's posted receives. NetMaxCQEs (65536) is on all operations in flight but receives, and
	// on the network layer's unpolled completions.
	NetMaxSends, NetMaxRecvs, NetMaxCQEs int
	NoDefaultEndpoint                    bool
	UserContext                          any
}

// EndpointAttr configures an endpoint.
type EndpointAttr struct {
	UserContext any
}

// MatchingEngineAttr configures a matching engine.
type MatchingEngineAttr struct {
	UserContext any
}

// CompAttr configures a completion object.
type CompAttr struct {
	// ZeroCopyAM has an eager active message arrive in a packet while the device's pool has one: see Status.InPacket.
	ZeroCopyAM bool
	// SyncThreshold (1) is how many signals make a synchronizer ready.
	SyncThreshold int
	// CQType says whether a queue grows. CQDefaultLength (65536) is the most that a CQArray holds.
	CQType          CQType
	CQDefaultLength int
	UserContext     any
}

// A CQType is a kind of completion queue.
type CQType uint8

// The kinds of queue.
const (
	CQGrowing CQType = iota + 1 // lcrq, the default
	CQArray                     // array_atomic
)

// defaults is what zero attributes stand for.
type defaults struct {
	runtime RuntimeAttr
	comp    CompAttr
}

func readDefaults() (d defaults, err error) {
	var env environment
	d.runtime = RuntimeAttr{
		ImmNBitsTag:             env.number("IMM_NBITS_TAG", 16),
		ImmNBitsRcomp:           env.number("IMM_NBITS_RCOMP", 15),
		NoDefaultDevice:         !env.flag("ALLOC_DEFAULT_DEVICE", true),
		NoDefaultPacketPool:     !env.flag("ALLOC_DEFAULT_PACKET_POOL", true),
		NoDefaultMatchingEngine: !env.flag("ALLOC_DEFAULT_MATCHING_ENGINE", true),
		NetContext: NetContextAttr{
			MaxMsgSize:    env.number("MAX_MSG_SIZE", math.MaxInt32),
			MaxInjectSize: env.number("MAX_INJECT_SIZE", 64),
		},
		PacketPool: PacketPoolAttr{PacketSize: env.number("PACKET_SIZE", 8192), NPackets: env.number("NPACKETS", 65536)},
		Device: DeviceAttr{
			NetMaxSends:       env.number("NET_MAX_SENDS", 64),
			NetMaxRecvs:       env.number("NET_MAX_RECVS", 4096),
			NetMaxCQEs:        env.number("NET_MAX_CQES", 65536),
			NoDefaultEndpoint: !env.flag("ALLOC_DEFAULT_ENDPOINT", true),
		},
	}
	d.comp = CompAttr{
		ZeroCopyAM:      env.flag("ZERO_COPY_AM", false),
		SyncThreshold:   env.number("SYNC_THRESHOLD", 1),
		CQDefaultLength: env.number("CQ_DEFAULT_LENGTH", 65536),
		CQType: variable(&env, "CQ_TYPE", CQGrowing, "lcrq or array_atomic", func(text string) (CQType, bool) {
			kind, ok := map[string]CQType{"lcrq": CQGrowing, "array_atomic": CQArray}[text]
			return kind, ok
		}),
	}
	return d, env.err
}

type environment struct{ err error }

func variable[T any](env *environment, name string, fallback T, want string, parse func(string) (T, bool)) T {
	text := os.Getenv("LCI_ATTR_" + name)
	if text == "" {
		return fallback
	}
	value, ok := parse(text)
	if !ok {
		env.err = errors.Join(env.err, invalid("LCI_ATTR_%s is %q, and must be %s", name, text, want))
	}
	return value
}

func (env *environment) number(name string, fallback int) int {
	return variable(env, name, fallback, "a positive number", func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && n > 0
	})
}

func (env *environment) flag(name string, fallback bool) bool {
	return variable(env, name, fallback, "0, 1, false or true", func(text string) (bool, bool) {
		on, err := strconv.ParseBool(text)
		return on, err == nil
	})
}

// settle gives a zero attribute its default, and refuses a negative one.
func settle(name string, field *int, fallback int) error {
	if *field < 0 {
		return invalid("the attribute %s cannot be %d", name, *field)
	}
	*field = cmp.Or(*field, fallback)
	return nil
}
