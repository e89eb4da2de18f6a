package photon

import (
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// An operation is a put, a get or a collective, from its start until its local ID is probed.
type operation struct {
	node   list.Node[operation] // in a ledger's backlog, and later in Photon.completed
	photon *Photon
	local  ID
	flags  Flags

	rank   int
	remote ID
	buffer uint64      // the key of the region that a put wrote
	join   engine.Join // of the data's transfer and the remote ID's
	err    error
}

const maxRunning = 1 << 15

// ErrResource (PHOTON_ERROR_RESOURCE) refuses a put or get while 32,768 operations are under way: probe, and try again.
// It wraps yonder.ErrNoMemory.
var ErrResource = fault.New(fault.ErrNoMemory, "%d operations are under way; probe, and try again", maxRunning)

// begin counts an operation in, so that Finalize waits for it, unless limit are under way.
func (p *Photon) begin(local ID, flags Flags, limit int) (*operation, error) {
	p.mu.Lock()
	if p.closed != nil {
		p.mu.Unlock()
		return nil, p.closed
	}
	if p.running >= limit {
		p.mu.Unlock()
		return nil, ErrResource
	}
	p.running++
	p.mu.Unlock()
	o := p.spare.Get().(*operation)
	o.local, o.flags, o.buffer, o.node.Value = local, flags, 0, o
	o.join.Reset()
	o.join.Open(o)
	return o, nil
}

// withdraw ends an operation without an event, for a caller that returns its error.
func (o *operation) withdraw() {
	o.flags |= NoLCE
	o.end(nil)
}

// end ends the part that the operation began with.
func (o *operation) end(err error) { o.join.Complete(engine.Status{}, err) }

// Complete ends the operation.
func (o *operation) Complete(_ engine.Status, err error) {
	p := o.photon
	p.mu.Lock()
	o.err = err
	p.running--
	shown := p.closed == nil && (o.flags&NoLCE == 0 || o.err != nil)
	if shown {
		p.completed.Push(&o.node)
		p.unprobed++
	}
	p.mu.Unlock()
	if !shown {
		p.spare.Put(o)
	}
	p.wake()
}

// Remaining counts this rank's operations that are under way, or whose local ID has not been probed.
func (p *Photon) Remaining() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running + p.unprobed
}
