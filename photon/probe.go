package photon

import (
	"context"
	"fmt"
	"slices"
)

// AnySource (PHOTON_ANY_SOURCE) lets a probe return the remote IDs of every rank.
const AnySource = -1

// A Kind is a set of completion events.
type Kind uint

const (
	// ProbeEVQ (PHOTON_PROBE_EVQ) is local IDs: those of this rank's puts, gets and collectives.
	ProbeEVQ Kind = 1
	// ProbeLedger (PHOTON_PROBE_LEDGER) is remote IDs: those of puts and gets that were aimed at this rank.
	ProbeLedger Kind = 2
	// ProbeAny (PHOTON_PROBE_ANY) is both. A probe returns local IDs first.
	ProbeAny Kind = 0xffff
)

// A Completion is what a probe finds.
type Completion struct {
	ID ID
	// Source is the initiator of a remote ID. For a local ID it repeats the probe's argument.
	Source int
	// Kind is ProbeEVQ or ProbeLedger, or zero if nothing was found.
	Kind Kind
}

// ProbeCompletion (photon_probe_completion) makes progress, and returns at most one completion of the given kind without
// waiting. source is a rank or AnySource, and selects among remote IDs only.
//
// An operation that has failed comes as its completion together with an error. An error with no completion means
// that waiting is pointless. For remote IDs that is a *yonder.RankError once nothing is left to deliver and source
// has failed or left; for AnySource, once any rank has failed, until AckFailed.
func (p *Photon) ProbeCompletion(source int, kind Kind) (c Completion, found bool, err error) {
	if err := p.checkProbe(source, kind); err != nil {
		return c, false, err
	}
	p.lane.Progress()
	c, err = p.take(source, kind)
	return c, c.Kind != 0, err
}

// WaitCompletion is ProbeCompletion, but waits until there is a completion or an error, or ctx ends. A long wait
// sleeps. If it returns the context's error, no completion was consumed.
func (p *Photon) WaitCompletion(ctx context.Context, source int, kind Kind) (Completion, error) {
	c, found, err := p.ProbeCompletion(source, kind)
	if found || err != nil {
		return c, err
	}
	w := p.spareWaits.Get().(*condition)
	w.source, w.kind = source, kind
	for c.Kind == 0 && err == nil {
		if err = p.await(ctx, w); err == nil {
			c, err = p.take(source, kind)
		}
	}
	p.spareWaits.Put(w)
	return c, err
}

// AckFailed returns the ranks known to have failed, and stops probes of AnySource from reporting them.
func (p *Photon) AckFailed() []int {
	ranks := p.world.team.Group().Failed()
	p.lane.Engine().Recovered(ranks)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, rank := range ranks {
		p.sources[rank].acked = true
	}
	p.failed = slices.DeleteFunc(p.failed, func(s *source) bool { return s.acked })
	return ranks
}

func (p *Photon) checkProbe(source int, kind Kind) error {
	if source < AnySource || source >= len(p.sources) {
		return invalid("probe of rank %d: the job has ranks 0 to %d", source, len(p.sources)-1)
	}
	if kind != ProbeAny && (kind == 0 || kind&^(ProbeEVQ|ProbeLedger) != 0) {
		return invalid("probe: there is no kind %#x", uint(kind))
	}
	return nil
}

func (p *Photon) take(source int, kind Kind) (c Completion, err error) {
	p.mu.Lock()
	o, s, err := p.find(source, kind)
	switch {
	case o != nil:
		p.completed.Remove(&o.node)
		p.unprobed--
		p.mu.Unlock()
		c, err = Completion{o.local, source, ProbeEVQ}, o.err
		p.spare.Put(o)
	case s != nil:
		p.arrived.Remove(&s.node)
		c, err, s.full = Completion{s.id, s.rank, ProbeLedger}, s.err, false
		p.mu.Unlock()
		s.receive()
	default:
		if p.mu.Unlock(); err != nil {
			err = fmt.Errorf("probe: %w", err)
		}
	}
	return c, err
}

// find returns what a probe would: a local ID, a remote one, or why none will come. The caller holds mu.
func (p *Photon) find(rank int, kind Kind) (*operation, *source, error) {
	if p.closed != nil {
		return nil, nil, p.closed
	}
	if kind&ProbeEVQ != 0 && !p.completed.Empty() {
		return p.completed.Front().Value, nil, nil
	}
	if kind&ProbeLedger != 0 {
		if rank == AnySource && !p.arrived.Empty() {
			return nil, p.arrived.Front().Value, nil
		}
		if rank != AnySource && p.sources[rank].full {
			return nil, &p.sources[rank], nil
		}
	}
	return nil, nil, p.hopeless(rank, kind)
}

func (p *Photon) hopeless(rank int, kind Kind) error {
	switch closed := p.sources[p.Rank()].ended; {
	case closed != nil: // only the end of the job stops a rank's IDs to itself
		return closed
	case kind&ProbeLedger == 0:
		return nil
	case rank == AnySource && len(p.failed) > 0:
		return p.failed[0].ended
	case kind&ProbeEVQ != 0 && p.running > 0 && (rank == AnySource || !p.lane.Engine().HasFailed(rank)):
		return nil // ranks that have left still serve gets, so local IDs may come
	case rank != AnySource:
		return p.sources[rank].ended
	}
	return nil // even if all the others have left, this rank may send itself an ID
}
