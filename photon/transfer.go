package photon

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// PutWithCompletion (photon_put_with_completion) starts to copy src to the start of dst, a buffer of rank's, and never
// waits. This rank gets the local ID once src may be reused and the remote ID has left. The target gets the remote ID
// once the data is in place. src needs no registration.
//
// An empty src sends just the ID, and with NoRCE does nothing at all. If the call fails, as with ErrResource,
// there is no completion.
func PutWithCompletion[T any](p *Photon, rank int, src []T, dst Buffer[T], local, remote ID, flags Flags) error {
	data := kernel.Bytes(src)
	o, offset, err := dst.begin(p, rank, len(src), len(data), local, remote, flags)
	if err != nil {
		return fmt.Errorf("put to rank %d: %w", rank, err)
	}
	return o.put(dst.region, offset, data)
}

// GetWithCompletion (photon_get_with_completion) starts to fill dst from the start of src, a buffer of rank's, and never
// waits. This rank gets the local ID once the data has arrived. The remote ID leaves then, and tells the target that it
// may change src. dst needs no registration. If the call fails, as with ErrResource, there is no completion.
func GetWithCompletion[T any](p *Photon, rank int, dst []T, src Buffer[T], local, remote ID, flags Flags) error {
	data := kernel.Bytes(dst)
	o, offset, err := src.begin(p, rank, len(dst), len(data), local, remote, flags)
	if err != nil {
		return fmt.Errorf("get from rank %d: %w", rank, err)
	}
	return o.get(src.region, offset, data)
}

// begin checks a transfer of n elements, which take size bytes, and returns its offset in the region.
func (b *Buffer[T]) begin(p *Photon, rank, n, size int, local, remote ID, flags Flags) (*operation, int, error) {
	switch {
	case rank < 0 || rank >= p.Size():
		return nil, 0, invalid("the job has ranks 0 to %d", p.Size()-1)
	case n == 0:
	case b.photon != p.name:
		return nil, 0, invalid("the buffer was not registered with this Photon")
	case b.rank != rank:
		return nil, 0, invalid("the buffer belongs to rank %d", b.rank)
	case b.index < 0 || n > b.Len():
		return nil, 0, fault.New(fault.ErrBounds, "%d elements at index %d are outside the buffer's %d", n, b.index, b.length)
	}
	if err := p.checkIDs(local, remote, flags); err != nil {
		return nil, 0, err
	}
	o, err := p.begin(local, flags, maxRunning)
	if err != nil && p.lane.Progress() {
		o, err = p.begin(local, flags, maxRunning)
	}
	if err != nil {
		return nil, 0, err
	}
	o.rank, o.remote = rank, remote
	if n == 0 {
		return o, 0, nil
	}
	return o, b.start + b.index*(size/n), nil
}

func (o *operation) put(region engine.Handle, offset int, data []byte) error {
	p, signals := o.photon, o.flags&NoRCE == 0
	var mode engine.Mode
	if signals {
		mode = engine.More
	}
	if len(data) > 0 {
		o.buffer = region.Key
		if written := &p.ledgers[o.rank].written; !written.Load() {
			written.Store(true)
		}
	}
	target := p.lane.Refer(o.rank, region)
	r := target.PutAs(observe.PhotonPut, offset, data, mode)
	if r.Err() != nil || len(data) == 0 && !signals {
		o.withdraw()
		return r.Err()
	}
	if o.join.Add(r); signals {
		o.signal()
	} else {
		o.end(nil)
	}
	return nil
}

func (o *operation) get(region engine.Handle, offset int, data []byte) error {
	target := o.photon.lane.Refer(o.rank, region)
	r := target.GetAs(observe.PhotonGet, offset, data, 0)
	if err := r.Err(); err != nil {
		o.withdraw()
		return err
	}
	if o.flags&NoRCE == 0 {
		o.photon.tend()
	}
	r.Then((*fetch)(o))
	return nil
}

// A fetch is a get whose data is on its way.
type fetch operation

func (f *fetch) Complete(_ engine.Status, err error) {
	if o := (*operation)(f); err != nil || o.flags&NoRCE != 0 {
		o.end(err)
	} else {
		o.signal()
	}
}
