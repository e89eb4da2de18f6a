package gaspi

import "math"

// The limits that no configuration changes.
const (
	QueueMax               = 16         // gaspi_queue_max
	TransferSizeMin        = 0          // gaspi_transfer_size_min
	PassiveTransferSizeMin = 1          // gaspi_passive_transfer_size_min
	AtomicMax              = ^uint64(0) // gaspi_atomic_max
)

// Version (gaspi_version) is the release of GPI-2 whose interface this package follows.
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
	Logger                 bool     // whether Printf prints
	QueueNum               int      // queues at the start: 8, from 1 to QueueMax
	QueueSizeMax           int      // gaspi_queue_size_max: 1024, from 1 to 4096
	GroupMax               int      // gaspi_group_max: 32, from 1 to 255; GroupAll counts
	SegmentMax             int      // gaspi_segment_max: 255, or fewer
	TransferSizeMax        int      // gaspi_transfer_size_max: 1 GiB, or less
	NotificationNum        int      // gaspi_notification_num, in each segment: 65536, from 0 to 2^28
	PassiveTransferSizeMax int      // gaspi_passive_transfer_size_max: 65535, or less
	PassiveQueueSizeMax    int      // passive sends that have timed out and await their repeats: 1024, also if this is 0
	AllreduceElemMax       int      // gaspi_allreduce_elem_max: 255, from 1 to 2^28
	RWListElemMax          int      // gaspi_rw_list_elem_max: 255, or fewer
	BuildInfrastructure    Topology // gaspi_build_infrastructure
}

const defaultPassiveQueue = 1024

// DefaultConfig returns the configuration that a Proc starts with.
func DefaultConfig() Config {
	return Config{
		Logger: true, QueueNum: 8, QueueSizeMax: 1024, GroupMax: 32, SegmentMax: 255, TransferSizeMax: 1 << 30,
		NotificationNum: 1 << 16, PassiveTransferSizeMax: 1<<16 - 1, AllreduceElemMax: 255, RWListElemMax: 255,
		PassiveQueueSizeMax: defaultPassiveQueue, BuildInfrastructure: TopologyStatic,
	}
}

// AllreduceBufSize (gaspi_allreduce_buf_size) returns the most bytes that a reduction with a user's operator takes.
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
		{"PassiveQueueSizeMax", c.PassiveQueueSizeMax, 0, math.MaxInt},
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

// ConfigGet (gaspi_config_get) returns the configuration. It works before Init.
func (p *Proc) ConfigGet() Config { return *p.config.Load() }

// ConfigSet (gaspi_config_set) replaces the configuration, before Init or after Term.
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
