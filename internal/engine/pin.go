package engine

import "sync/atomic"

// A Pin keeps a remote's Mapped memory in place. Its holder must not wait for anything.
type Pin struct{ guard *guard }

// Pin fails if the region cannot be touched directly now.
func (r *Remote) Pin() (p Pin, ok bool) {
	p.guard = r.enterUncounted()
	return p, p.guard != nil
}

// Release ends the pin.
func (p Pin) Release() { p.guard.leave() }

// Unsettled reports whether Flush has anything to wait for or to report.
func (r *Remote) Unsettled() bool { return !r.open() }

// Words returns what code outside Go must heed to operate on Mapped memory itself: it may only while gate is zero,
// and calls Lane.Nudge if watchers is not zero after an atomic. watchers is nil unless the region is mapped.
func (r *Remote) Words() (gate *atomic.Uint32, watchers *uint32) {
	if r.header != nil {
		watchers = &r.header.Watchers
	}
	return r.gate, watchers
}
