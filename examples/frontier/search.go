package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/lci"
)

// batch is the most vertices in one message.
const batch = 256

// A search is one rank's part. Vertex v belongs to rank v % ranks, at index v / ranks.
type search struct {
	graph
	rt      *lci.Runtime
	ranks   uint32
	depths  []atomic.Int32
	visit   lci.Rcomp
	handled *lci.Counter // messages, since the start

	mu   sync.Mutex
	next []uint32 // the coming frontier
}

func newSearch(rt *lci.Runtime, g graph) (*search, error) {
	s := &search{graph: g, rt: rt, ranks: uint32(rt.RankN())}
	s.depths = make([]atomic.Int32, g.vertices/rt.RankN()+1)
	for i := range s.depths {
		s.depths[i].Store(unreached)
	}
	if rt.RankMe() == 0 {
		s.depths[0].Store(0)
		s.next = []uint32{0}
	}
	var err error
	if s.handled, err = rt.AllocCounter(nil); err != nil {
		return nil, err
	}
	handler, err := rt.AllocHandler(s.handle, nil)
	if err != nil {
		return nil, err
	}
	s.visit, err = rt.RegisterRcomp(handler)
	return s, err
}

// handle runs on whichever goroutines make progress. The tag is the depth.
func (s *search) handle(message lci.Status) {
	vertices := lci.Slice[uint32](message.Data())
	fresh := vertices[:0]
	for _, v := range vertices {
		if s.depths[v/s.ranks].CompareAndSwap(unreached, int32(message.Tag)) {
			fresh = append(fresh, v)
		}
	}
	s.mu.Lock()
	s.next = append(s.next, fresh...)
	s.mu.Unlock()
	_ = s.handled.Signal(message) // it fails only once freed
}

// run returns the number of levels.
func (s *search) run(ctx context.Context, goroutines int) (int, error) {
	expected := int64(0)
	for level := 0; ; level++ {
		frontier := s.next
		s.next = nil
		// No rank sends before all have taken their frontiers, since it cannot leave this before all have entered.
		size := []int64{int64(len(frontier))}
		if err := lci.Allreduce(ctx, s.rt, size, size, sum, nil); err != nil || size[0] == 0 {
			return level, err
		}

		sent, errs := make([]int64, s.ranks), make([]error, goroutines)
		var workers sync.WaitGroup
		for i := range goroutines {
			share := frontier[len(frontier)*i/goroutines : len(frontier)*(i+1)/goroutines]
			workers.Go(func() { errs[i] = s.expand(ctx, share, level+1, sent) })
		}
		workers.Wait()
		if err := errors.Join(errs...); err != nil {
			return level, err
		}

		// A level is over when every message of it has been handled.
		due := []int64{0}
		if err := lci.ReduceScatter(ctx, s.rt, sent, due, sum, nil); err != nil {
			return level, err
		}
		expected += due[0]
		if err := s.handled.Wait(ctx, expected, nil); err != nil {
			return level, err
		}
	}
}

// expand sends the neighbours of some vertices to their owners, and counts the messages in sent.
func (s *search) expand(ctx context.Context, vertices []uint32, depth int, sent []int64) error {
	batches := make([][]uint32, s.ranks)
	flush := func(rank int) error {
		if len(batches[rank]) == 0 {
			return nil
		}
		message := lci.Bytes(batches[rank])
		batches[rank] = batches[rank][:0]
		atomic.AddInt64(&sent[rank], 1)
		for {
			status, err := s.rt.PostAM(ctx, rank, message, lci.NullRetry, s.visit, &lci.Options{Tag: uint64(depth)})
			if err == nil {
				_, err = s.rt.Progress()
			}
			if err != nil || !status.IsRetry() {
				return err
			}
		}
	}
	for _, v := range vertices {
		for edge := range s.degree {
			w := s.neighbour(v, edge)
			owner := int(w % s.ranks)
			if batches[owner] = append(batches[owner], w); len(batches[owner]) == batch {
				if err := flush(owner); err != nil {
					return err
				}
			}
		}
	}
	for rank := range batches {
		if err := flush(rank); err != nil {
			return err
		}
	}
	return nil
}

// check compares this rank's depths with the true ones, and counts the vertices reached.
func (s *search) check(want []int32) (reached int64, err error) {
	for v := s.rt.RankMe(); v < len(want); v += int(s.ranks) {
		got := s.depths[v/int(s.ranks)].Load()
		if got != want[v] {
			return 0, fmt.Errorf("vertex %d is at depth %d, not %d", v, want[v], got)
		}
		if got != unreached {
			reached++
		}
	}
	return reached, nil
}
