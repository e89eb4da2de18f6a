package lci

import (
	"cmp"
	"context"
)

// A Sync is a synchronizer: a completion object that is ready once it has had its threshold of signals.
type Sync struct {
	awaited
	statuses []Status
}

// AllocSync (alloc_sync) makes a synchronizer.
func (rt *Runtime) AllocSync(attr *CompAttr) (*Sync, error) {
	s := new(Sync)
	if err := s.init(rt, attr); err != nil {
		return nil, err
	}
	return s, nil
}

// Signal records a status.
func (s *Sync) Signal(status Status) (err error) {
	var w *waiter
	s.mu.Lock()
	switch {
	case s.freed.Load():
		err = errCompFreed
	case s.ready():
		err = ErrFull
	default:
		if s.statuses = append(s.statuses, status); s.ready() {
			w = s.next()
		}
	}
	if s.mu.Unlock(); w != nil {
		w.Ring()
	}
	return err
}

func (s *Sync) ready() bool { return len(s.statuses) == s.attr.SyncThreshold }

// Test (sync_test) reports whether the synchronizer is ready. If so it copies the statuses to out, unless that is nil, in
// their order of arrival, rearms, and returns the first error among them. It makes no progress.
func (s *Sync) Test(out []Status) (ready bool, err error) {
	if err := s.fits(out); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.freed.Load() {
		return false, errCompFreed
	}
	return s.collect(out)
}

// Wait (sync_wait) makes progress until Test succeeds.
func (s *Sync) Wait(ctx context.Context, out []Status, opt *WaitOptions) error {
	if err := s.fits(out); err != nil {
		return err
	}
	var failure error
	err := s.until(ctx, opt, 0, phrase("a synchronizer"), func() (ready bool) {
		ready, failure = s.collect(out)
		return ready
	})
	return cmp.Or(err, failure)
}

func (s *Sync) fits(out []Status) error {
	if out != nil && len(out) < s.attr.SyncThreshold {
		return invalid("%d statuses do not fit in %d", s.attr.SyncThreshold, len(out))
	}
	return nil
}

func (s *Sync) collect(out []Status) (ready bool, err error) {
	if !s.ready() {
		return false, nil
	}
	for i := 0; i < len(s.statuses) && err == nil; i++ {
		err = s.statuses[i].Err
	}
	copy(out, s.statuses)
	clear(s.statuses)
	s.statuses = s.statuses[:0]
	return true, err
}

// A Counter is a completion object that counts its signals, and keeps of them only the first error.
type Counter struct {
	awaited
	count   int64
	failure error
}

// AllocCounter (alloc_counter) makes a counter at zero.
func (rt *Runtime) AllocCounter(attr *CompAttr) (*Counter, error) {
	c := new(Counter)
	if err := c.init(rt, attr); err != nil {
		return nil, err
	}
	if given(attr).ZeroCopyAM {
		return nil, invalid("a counter keeps no payload, so it could not give a packet back")
	}
	c.attr.ZeroCopyAM = false
	return c, nil
}

// Signal adds one.
func (c *Counter) Signal(status Status) error {
	if c.freed.Load() {
		return errCompFreed
	}
	c.mu.Lock()
	c.count++
	if c.failure == nil {
		c.failure = status.Err
	}
	c.wakeAndUnlock(c.count, nil)
	return nil
}

// Get (counter_get) returns the count, and the first error among the signals since Set.
func (c *Counter) Get() (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count, c.failure
}

// Set (counter_set) replaces the count.
func (c *Counter) Set(count int64) {
	c.mu.Lock()
	c.count, c.failure = count, nil
	c.wakeAndUnlock(count, nil)
}

// Wait makes progress until the count is at least n, and returns the error that Get would.
func (c *Counter) Wait(ctx context.Context, n int64, opt *WaitOptions) error {
	var failure error
	err := c.until(ctx, opt, n, phrase("a counter"), func() bool {
		failure = c.failure
		return c.count >= n
	})
	return cmp.Or(err, failure)
}
