package collective

import (
	"context"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory"
)

// releaseTime is how long an allocation that does not fit waits for arrays already freed to give their memory back.
const releaseTime = 2 * time.Second

// Alloc makes a window in which this member's part has size bytes. It succeeds on every member or on none, unless
// one fails meanwhile. Members must agree on the element.
func (t *Team) Alloc(ctx context.Context, element dtype.Element, size int) (*engine.Window, error) {
	if !t.acquire() {
		return nil, fmt.Errorf("alloc: %w", t.refusal())
	}
	defer t.release()
	w, err := t.group.NewWindow()
	if err != nil {
		return nil, fmt.Errorf("alloc: %w", err)
	}
	h := Handshake[engine.Handle]{Element: element, Size: size, Take: func() (engine.Handle, error) { return w.Allocate(ctx, size) }}
	for !h.Done() && err == nil {
		err = t.run(ctx, h.Next(ctx, t))
	}
	if err != nil {
		w.Abandon()
		return nil, err
	}
	handles, err := h.Result()
	if err != nil {
		w.Free()
		return nil, fmt.Errorf("alloc: %w", err)
	}
	w.Connect(handles)
	return w, nil
}

// A Handshake has the members of a team each take some memory, and learn the others' descriptors of it, or else all
// fail. It is a series of collectives, which its user runs until Done, so that a call which times out can go on later.
// Members first share their needs, so that each machine's whole request is checked before any takes its part.
type Handshake[Descriptor any] struct {
	Element dtype.Element // on which the members must agree
	Size    int           // of the memory that Take asks of the machine
	Take    func() (Descriptor, error)

	rounds int
	needs  []memory.Need
	offers []offer[Descriptor]
	err    error
}

type offer[Descriptor any] struct {
	descriptor Descriptor
	failed     uint64 // a whole word, which leaves no padding
}

// Done reports whether the latest collective was the last.
func (h *Handshake[D]) Done() bool { return h.offers != nil }

// Next returns the collective to run, once the one before has succeeded.
func (h *Handshake[D]) Next(ctx context.Context, t *Team) *Args {
	const check, pause, recheck = 1, 2, 3
	h.rounds++
	if h.rounds == check || h.rounds == recheck {
		h.needs = make([]memory.Need, t.group.Size())
		return allgatherOf(engine.ForAlloc, h.Element, h.needs, memory.NeedOf(h.Size))
	}
	machine := func(rank int) int { return t.group.Lane().Engine().Node(t.group.Members()[rank]) }
	if h.err = memory.CheckAll(h.needs, machine); h.err != nil && h.rounds == pause {
		// Once every member is past this wait, each can see what the others have given back.
		t.group.Lane().AwaitReleases(ctx, releaseTime)
		return allgatherOf(engine.ForAlloc, h.Element, make([]bool, len(h.needs)), true)
	}
	var mine offer[D]
	if h.err == nil {
		if mine.descriptor, h.err = h.Take(); h.err != nil {
			mine.failed = 1
		}
	}
	h.offers = make([]offer[D], len(h.needs))
	return allgatherOf(engine.ForAlloc, h.Element, h.offers, mine)
}

// Result returns every member's descriptor. If it fails, the caller frees what Take gave.
func (h *Handshake[D]) Result() ([]D, error) {
	all := make([]D, len(h.offers))
	for rank, o := range h.offers {
		if all[rank] = o.descriptor; o.failed != 0 && h.err == nil {
			return nil, fault.New(fault.ErrNoMemory, "rank %d could not get its %s", rank, memory.Size(h.needs[rank].Size))
		}
	}
	return all, h.err
}
