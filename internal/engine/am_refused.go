package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// A message that follows a put or a get tells its receiver that the transfer is done, which it is not if the region had
// been freed. So both ends remember which regions they have seen refused. No key is used twice, by any rank.

// keptRefusals bounds that memory. What is forgotten then is long past.
const keptRefusals = 1 << 16

type refusals struct {
	some atomic.Bool      // read without the lock
	seen map[refusal]bool // and whether it has been reported
}

type refusal struct {
	peer   int
	region uint64
}

func (r *refusals) note(p *peer, region uint64) {
	if _, known := r.seen[refusal{p.rank, region}]; known {
		return
	}
	if len(r.seen)%keptRefusals == 0 {
		r.seen = map[refusal]bool{}
	}
	r.seen[refusal{p.rank, region}] = false
	r.some.Store(true)
}

// Refused reports whether a transfer between this rank and a world rank has found the region with that key freed. The
// region's owner knows so before any later message has come, and a put's origin before any later Ping completes.
func (l *Lane) Refused(rank int, region uint64) bool {
	if !l.refusals.some.Load() {
		return false
	}
	l.lock()
	defer l.unlock()
	_, refused := l.refusals.seen[refusal{rank, region}]
	return refused
}

var errLostPut = fault.New(fault.ErrClosed, "the memory had been deregistered, and the data is lost")

// ReportLostPuts has Progress, or else Close, report each region that refuses a put from now on. It is for a host that
// makes puts of which it never asks Refused.
func (in *Inbox) ReportLostPuts() {
	if !in.reportsLostPuts.Load() {
		in.reportsLostPuts.Store(true)
	}
}

// onRefusedPut takes the place of the report by the next flush, which could belong to any other operation.
func (in *Inbox) onRefusedPut(p *peer, region uint64) {
	r := &in.lane.refusals
	if r.note(p, region); in.reportsLostPuts.Load() && !r.seen[refusal{p.rank, region}] {
		r.seen[refusal{p.rank, region}] = true
		in.report(fmt.Errorf("a put to rank %d: %w", p.rank, errLostPut))
	}
}

func (in *Inbox) unreportedLostPut() (err error) {
	for _, report := range in.errs {
		if errors.Is(report, errLostPut) {
			err = cmp.Or(err, report)
		}
	}
	return err
}

// StartSendAfterGets is StartSend to a valid rank, once the gets from there that were started before have ended.
// Whoever is polling then sends it.
func (s *Space) StartSendAfterGets(to int, tag, value uint64, data []byte) Request {
	l, rank := s.lane, s.group.members[to]
	l.lock()
	defer l.unlock()
	if err := s.obstacle(rank); err != nil {
		return Failed(err)
	}
	p := l.peer(rank)
	o := s.newSend(p, tag, label{word: value}, data)
	if p.used = true; l.observer != nil {
		l.observer.posted(o)
	}
	r := o.request()
	l.flushThen(p, func() {
		if r.Over() {
			return
		}
		if err := s.obstacle(rank); err != nil {
			l.fail(o, err)
		} else {
			l.enqueue(p, o)
		}
	})
	return r
}
