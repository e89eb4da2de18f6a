package gaspi

import "github.com/yonder-hpc/yonder/internal/gaspicore/mirror"

// The limits that no configuration changes.
const (
	QueueMax               = mirror.Queues
	TransferSizeMin        = 0
	PassiveTransferSizeMin = 1
	AtomicMax              = ^uint64(0)
)

// Version is the release of GPI-2 whose interface this package follows.
const Version = 1.6

// A Topology says what Init prepares.
type Topology int

// The topologies. Under each, ranks connect when they first talk.
const (
	TopologyNone Topology = iota // Init waits for nobody, and there is no GroupAll
	TopologyStatic
	TopologyDynamic
)

// Config holds a rank's limits. Start from DefaultConfig or Proc.ConfigGet.
type Config struct {
	Logger                 bool // whether Printf prints
	QueueNum               int  // queues at the start: 8, from 1 to QueueMax
	QueueSizeMax           int  // 1024, from 1 to 4096
	GroupMax               int  // 32, from 1 to 255; GroupAll counts
	SegmentMax             int  // 255, or fewer
	TransferSizeMax        int  // 1 GiB, or less
	NotificationNum        int  // in each segment: 65536, from 0 to 2^28
	PassiveTransferSizeMax int  // 65535, or less
	AllreduceElemMax       int  // 255, from 1 to 2^28
	RWListElemMax          int  // 255, or fewer
	BuildInfrastructure    Topology
}

// DefaultConfig returns the configuration that a Proc starts with.
func DefaultConfig() Config {
	return Config{
		Logger: true, QueueNum: 8, QueueSizeMax: 1024, GroupMax: 32, SegmentMax: 255, TransferSizeMax: 1 << 30,
		NotificationNum: 1 << 16, PassiveTransferSizeMax: 1<<16 - 1, AllreduceElemMax: 255, RWListElemMax: 255,
		BuildInfrastructure: TopologyStatic,
	}
}

// AllreduceBufSize returns the most bytes that a reduction with a user's operator takes.
func (c Config) AllreduceBufSize() int { return 8 * c.AllreduceElemMax }

// Validate returns ErrConfig if a field is out of range.
func (c Config) Validate() error {
	most := DefaultConfig()
	for _, f := range []struct {
		name             string
		value, low, high int
	}{
		{"QueueNum", c.QueueNum, 1, QueueMax},
		{"QueueSizeMax", c.QueueSizeMax, 1, 4096},
		{"GroupMax", c.GroupMax, 1, 255},
		{"SegmentMax", c.SegmentMax, 1, most.SegmentMax},
		{"TransferSizeMax", c.TransferSizeMax, 1, most.TransferSizeMax},
		{"NotificationNum", c.NotificationNum, 0, 1 << 28},
		{"PassiveTransferSizeMax", c.PassiveTransferSizeMax, 1, most.PassiveTransferSizeMax},
		{"AllreduceElemMax", c.AllreduceElemMax, 1, 1 << 28},
		{"RWListElemMax", c.RWListElemMax, 1, most.RWListElemMax},
		{"BuildInfrastructure", int(c.BuildInfrastructure), int(TopologyNone), int(TopologyDynamic)},
	} {
		if f.value < f.low || f.value > f.high {
			return ErrConfig.errorf("%s is %d, and must be from %d to %d", f.name, f.value, f.low, f.high)
		}
	}
	return nil
}

// ConfigGet returns the configuration. It works before Init.
func (p *Proc) ConfigGet() Config { return *p.config.Load() }

// ConfigSet replaces the configuration, before Init or after Term.
func (p *Proc) ConfigSet(c Config) error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.latest != nil {
		return in("set configuration", ErrInitialized)
	}
	err := c.Validate()
	if err == nil {
		p.config.Store(&c)
	}
	return in("set configuration", err)
}
