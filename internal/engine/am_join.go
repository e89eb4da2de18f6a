package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// A Join completes once all its parts have: requests, and whatever else its owner holds it open for. It is to
// Request.Then what a RequestSet is to Request.Wait.
type Join struct {
	parts    atomic.Int32
	then     Completer
	mu       sync.Mutex // taken before the lane's lock
	err      error
	requests []Request
}

// Open begins with one part, which the caller ends by Complete. then is told the first error, and may open j again.
func (j *Join) Open(then Completer) {
	j.then = then
	j.parts.Store(1)
}

// Hold adds a part, which ends by a call of the result. The caller has a part that has yet to end, as for Add.
func (j *Join) Hold() Completer {
	j.parts.Add(1)
	return j
}

// Add takes over a request.
func (j *Join) Add(r Request) {
	if !r.Finished() {
		j.mu.Lock()
		j.requests = append(j.requests, r)
		j.mu.Unlock()
		r.Then(j.Hold())
	}
}

// Complete ends one part.
func (j *Join) Complete(_ Status, err error) {
	if err != nil {
		j.mu.Lock()
		j.err = cmp.Or(j.err, err)
		j.mu.Unlock()
	}
	if j.parts.Add(-1) == 0 {
		j.then.Complete(Status{}, j.err)
	}
}

// Interrupt is Request.Interrupt of each request so far. The newest goes first, since it may vouch for those before it.
func (j *Join) Interrupt(cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, r := range slices.Backward(j.requests) {
		r.Interrupt(cause)
	}
}

// Reset readies a join that has completed for another owner.
func (j *Join) Reset() { j.err, j.requests = nil, j.requests[:0] }
