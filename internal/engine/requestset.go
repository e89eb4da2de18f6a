package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A RequestSet takes over one-sided requests, so that they can be waited for by bundle, by target or all at once, from any
// goroutines. Its fields, and its bundles', need the lane's lock.
type RequestSet struct {
	// OutlastDeadlines has a wait cancel nothing when its context's deadline passes. Set it before the first Add.
	OutlastDeadlines bool

	lane     *Lane
	open     atomic.Int64 // entries, and errors that await a report; read without the lock
	accounts map[int]*account
	active   []*account
	serial   uint64
	waits    []*setWait
	owner    uint64 // see Own
	holding  bool   // a watch is there to release signals: see HoldSignal
}

// A Bundle is some of a set's requests. Its zero value has none.
type Bundle struct {
	pending int
	err     error
}

// An account is the requests to one rank, in the order started.
type account struct {
	rank    int
	entries []setEntry
	first   int
	active  bool
	err     error // of a request in no bundle
	barred  bool  // the rank refuses the set's signals until err is reported

	// The entries before passed hold back no signal. The others are serial numbers.
	passed                  int
	lastSignal, lastFailure uint64
}

type setEntry struct {
	op     *op
	bundle *Bundle
	local  *Region // whose memory it uses, if that is known
	serial uint64

	cells   *Remote // of a signal that is still held
	vouched int
}

// NewRequestSet returns an empty set for requests on l.
func (l *Lane) NewRequestSet() *RequestSet { return &RequestSet{lane: l, accounts: map[int]*account{}} }

// Idle reports whether a wait has nothing to wait for or to report.
func (d *RequestSet) Idle() bool { return d.open.Load() == 0 }

// Add takes over a request to a world rank that has not Finished, even one that could not start. bundle may be nil.
func (d *RequestSet) Add(rank int, r Request, bundle *Bundle) { d.add(rank, r, bundle, nil) }

// AddUsing is Add for a request whose local buffer lies in a region: see CancelUsers.
func (d *RequestSet) AddUsing(rank int, r Request, local *Region) { d.add(rank, r, nil, local) }

func (d *RequestSet) add(rank int, r Request, bundle *Bundle, local *Region) {
	d.lane.lock()
	defer d.lane.unlock()
	d.enter(d.activate(rank), r, bundle, local)
}

func (d *RequestSet) activate(rank int) *account {
	a := d.accounts[rank]
	if a == nil {
		a = &account{rank: rank}
		d.accounts[rank] = a
	}
	d.reap(a)
	if !a.active {
		a.active, d.active = true, append(d.active, a)
	}
	return a
}

func (d *RequestSet) enter(a *account, r Request, bundle *Bundle, local *Region) {
	d.serial++
	if err := r.Err(); err != nil {
		d.note(a, d.serial, bundle, err)
		return
	}
	if bundle != nil {
		bundle.pending++
	}
	d.open.Add(1)
	a.entries = append(a.entries, setEntry{op: r.op, bundle: bundle, local: local, serial: d.serial})
}

// reap ends the account's oldest requests, as far as they have completed.
func (d *RequestSet) reap(a *account) {
	for ; a.first < len(a.entries); a.first++ {
		if e := &a.entries[a.first]; e.op != nil {
			if e.op.phase != done {
				break
			}
			d.end(a, e)
		}
	}
	if a.first > len(a.entries)/2 {
		a.entries, a.first, a.passed = a.entries[:copy(a.entries, a.entries[a.first:])], 0, max(a.passed-a.first, 0)
	}
}

func (d *RequestSet) end(a *account, e *setEntry) {
	if d.note(a, e.serial, e.bundle, d.lane.end(e.op, nil)); e.bundle != nil {
		e.bundle.pending--
	}
	*e = setEntry{serial: e.serial}
	d.open.Add(-1)
}

// note keeps the first error of a bundle, or else of an account.
func (d *RequestSet) note(a *account, serial uint64, b *Bundle, err error) {
	if err == nil {
		return
	}
	if a.lastFailure = max(a.lastFailure, serial); b != nil {
		b.err = cmp.Or(b.err, err)
	} else if a.err == nil {
		a.err = err
		d.open.Add(1)
	}
}

// A setWait picks the requests of a bundle, or else those to a rank or AnyRank, within a range of serial numbers.
type setWait struct {
	set         *RequestSet
	bundle      *Bundle
	rank        int
	first, last uint64
}

func (w *setWait) concerns(a *account) bool { return w.rank == AnyRank || w.rank == a.rank }

func (w *setWait) Ready() bool {
	d, ready := w.set, true
	active := d.active[:0]
	for _, a := range d.active {
		d.reap(a)
		pending := a.first < len(a.entries)
		if pending && w.concerns(a) && a.entries[a.first].serial <= w.last {
			ready = false
		}
		if a.active = pending || a.err != nil; a.active {
			active = append(active, a)
		}
	}
	if d.active = active; w.bundle != nil {
		return w.bundle.pending == 0
	}
	return ready
}

func (w *setWait) String() string {
	for _, a := range w.set.active {
		for _, e := range a.entries[a.first:] {
			if w.picks(a, e) {
				return "wait for a " + e.op.describe()
			}
		}
	}
	return "wait for transfers"
}

func (w *setWait) picks(a *account, e setEntry) bool {
	return e.op != nil && w.concerns(a) && w.first <= e.serial && e.serial <= w.last && (w.bundle == nil || w.bundle == e.bundle)
}

func (w *setWait) cancel(cause error) {
	d := w.set
	for _, a := range d.active {
		for i := a.first; i < len(a.entries); i++ {
			if e := &a.entries[i]; w.picks(a, *e) {
				d.lane.abort(e.op, cause)
				d.end(a, e)
			}
		}
	}
	d.lane.checkWatches()
}

// report returns the first error that the wait is there to hear of, and forgets them.
func (w *setWait) report() (err error) {
	if w.bundle != nil {
		err, w.bundle.err = w.bundle.err, nil
		return err
	}
	for _, a := range w.set.active {
		if a.err != nil && w.concerns(a) {
			err, a.err = cmp.Or(err, a.err), nil
			w.set.open.Add(-1)
			w.set.resume(a)
		}
	}
	return err
}

func (d *RequestSet) wait(ctx context.Context, timeout time.Duration, bundle *Bundle, rank int) (over bool, err error) {
	l := d.lane
	l.lock()
	defer l.unlock()
	w := take(&d.waits)
	if w == nil {
		w = new(setWait)
	}
	defer give(&d.waits, w)
	*w = setWait{d, bundle, rank, 0, d.serial}
	over, err = l.watch(ctx, timeout, w, nil)
	if !over {
		if err == nil && ctx.Err() == nil {
			return false, nil
		}
		err = cmp.Or(err, ctx.Err())
		cause := err
		if err = fmt.Errorf("%v: %w", w, cause); d.OutlastDeadlines && errors.Is(cause, context.DeadlineExceeded) {
			return false, err
		}
		w.cancel(cause)
	}
	return true, cmp.Or(w.report(), err)
}

// Wait ends a bundle's requests, and returns the first error among them. It cancels them when ctx ends.
func (d *RequestSet) Wait(ctx context.Context, bundle *Bundle) error {
	_, err := d.wait(ctx, Forever, bundle, AnyRank)
	return err
}

// Test polls once, and is Wait if that would return at once.
func (d *RequestSet) Test(bundle *Bundle) (over bool, err error) {
	return d.wait(context.Background(), 0, bundle, AnyRank)
}

// WaitRank is Wait for every request so far to a world rank, or AnyRank. A bundle keeps its errors for Wait.
func (d *RequestSet) WaitRank(ctx context.Context, rank int) error {
	if d.Idle() {
		return nil
	}
	_, err := d.wait(ctx, Forever, nil, rank)
	return err
}

// Await is WaitRank for AnyRank, but leaves all as it is if the timeout passes first.
func (d *RequestSet) Await(ctx context.Context, timeout time.Duration) (over bool, err error) {
	return d.wait(ctx, timeout, nil, AnyRank)
}

// Cancel ends every request now.
func (d *RequestSet) Cancel(cause error) {
	d.lane.lock()
	defer d.lane.unlock()
	(&setWait{d, nil, AnyRank, 0, d.serial}).cancel(cause)
	d.disown()
}

// CancelUsers ends the first unfinished request that uses a region, and all later ones, which may be its signals.
func (d *RequestSet) CancelUsers(local *Region, cause error) {
	d.lane.lock()
	defer d.lane.unlock()
	w := setWait{d, nil, AnyRank, d.serial + 1, d.serial}
	for _, a := range d.active {
		for _, e := range a.entries[a.first:] {
			if e.local == local && e.op.phase != done {
				w.first = min(w.first, e.serial)
			}
		}
	}
	w.cancel(cause)
}
