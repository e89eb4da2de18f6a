package gaspi

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
)

// A Counter names a statistic, as numbered in GPI-2. Each starts at 0 with Init. Only calls that succeed count, and a
// list counts as one call.
type Counter int

// The counters.
const (
	CounterBytesWritten Counter = iota
	CounterBytesRead
	CounterBarrier
	CounterWait
	CounterWrite
	CounterWriteNotify
	CounterRead
	CounterReadNotify
	CounterSegmentCreate
	CounterSegmentAlloc
	CounterSegmentRegister
	CounterSegmentDelete
	CounterSegmentBind
	CounterSegmentUse
	CounterBarrierTime
	CounterWaitTime
	CounterWaitsomeTime
	CounterWaitingTime

	// StatisticCounterMax (gaspi_statistic_counter_max) is the number of counters.
	StatisticCounterMax = int(iota)

	// Queues keep the first few themselves.
	transferCounters = CounterReadNotify + 1
)

// The verbosity levels. Times need one of their own, since reading the clock costs more than most calls do.
const (
	countEvents = 1
	countTimes  = 2
)

// CounterInfo describes a counter.
type CounterInfo struct {
	Name, Description string
	VerbosityLevel    int // the lowest at which it counts
}

var counterInfos = [StatisticCounterMax]CounterInfo{
	{"bytes_written", "bytes posted by writes", countEvents},
	{"bytes_read", "bytes asked for by reads", countEvents},
	{"num_barrier", "barriers", countEvents},
	{"num_wait", "waits on a queue", countEvents},
	{"num_write", "writes without a notification", countEvents},
	{"num_write_notify", "writes with a notification", countEvents},
	{"num_read", "reads without a notification", countEvents},
	{"num_read_notify", "reads with a notification", countEvents},
	{"num_segment_create", "segments created with a group", countEvents},
	{"num_segment_alloc", "segments allocated alone", countEvents},
	{"num_segment_register", "registrations with one rank", countEvents},
	{"num_segment_delete", "segments deleted", countEvents},
	{"num_segment_bind", "segments bound alone", countEvents},
	{"num_segment_use", "segments bound with a group", countEvents},
	{"barrier_time", "nanoseconds in barriers", countTimes},
	{"wait_time", "nanoseconds waiting for queues", countTimes},
	{"waitsome_time", "nanoseconds waiting for notifications", countTimes},
	{"waiting_time", "nanoseconds in all three kinds of wait", countTimes},
}

func (p *Proc) counting() bool { return p.verbosity.Load() >= countEvents }

// counted passes err on, and counts the call if that is nil.
func (s *session) counted(c Counter, err error) error {
	if err == nil && s.proc.counting() {
		s.counts[c].Add(1)
	}
	return err
}

func (q *queue) count(b *batch, bytes int) {
	volume, calls := CounterBytesWritten, CounterWrite
	if b.reads {
		volume, calls = CounterBytesRead, CounterRead
	}
	if b.notifies {
		calls++
	}
	q.counts[volume] += uint64(bytes)
	q.counts[calls]++
}

// stopwatch returns zero unless times are counted.
func (p *Proc) stopwatch() time.Duration {
	if p.verbosity.Load() < countTimes {
		return 0
	}
	return cpu.Now()
}

func (s *session) timed(c Counter, began time.Duration) {
	if began != 0 {
		s.addTime(c, began)
	}
}

func (s *session) addTime(c Counter, began time.Duration) {
	took := uint64(cpu.Now() - began)
	s.counts[c].Add(took)
	s.counts[CounterWaitingTime].Add(took)
}

// StatisticVerbosityLevel (gaspi_statistic_verbosity_level) sets what is counted: nothing at 0, calls and bytes at 1, where
// it starts, and times too at 2.
func (p *Proc) StatisticVerbosityLevel(level int) {
	p.verbosity.Store(int32(min(max(level, 0), countTimes)))
}

// StatisticCounterInfo (gaspi_statistic_counter_info) describes a counter.
func StatisticCounterInfo(c Counter) (CounterInfo, error) {
	if uint(c) >= uint(StatisticCounterMax) {
		return CounterInfo{}, ErrFailed.errorf("there is no counter %d", c)
	}
	return counterInfos[c], nil
}

// StatisticCounterGet (gaspi_statistic_counter_get) returns a counter's value.
func (p *Proc) StatisticCounterGet(c Counter) (uint64, error) {
	return query(p, "get counter", func(s *session) (uint64, error) { return s.tally(c, false) })
}

// StatisticCounterReset (gaspi_statistic_counter_reset) sets a counter to 0.
func (p *Proc) StatisticCounterReset(c Counter) error {
	return p.call("reset counter", func(s *session) error {
		_, err := s.tally(c, true)
		return err
	})
}

func (s *session) tally(c Counter, reset bool) (sum uint64, err error) {
	if _, err := StatisticCounterInfo(c); err != nil {
		return 0, err
	}
	if sum = s.counts[c].Load(); reset {
		s.counts[c].Store(0)
	}
	for i := 0; c < transferCounters && i < len(s.queues); i++ {
		q := &s.queues[i]
		q.mu.Lock()
		if sum += q.counts[c]; reset {
			q.counts[c] = 0
		}
		q.mu.Unlock()
	}
	return sum, nil
}
