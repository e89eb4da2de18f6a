package photon_test

import (
	"context"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/photon"
)

func TestIDsFollowTheirData(t *testing.T) {
	const longest = 300_000
	run(t, 3, photon.Config{}, func(r rank) {
		memory := make([]int, longest+2)
		buffers := share(r, memory)
		for _, step := range []int{0, 1} { // to itself, and to its neighbour
			to, from := (r.Rank()+step)%3, (r.Rank()+3-step)%3
			for _, n := range []int{1, 16, 17, 5000, longest} {
				clear(memory)
				r.barrier()
				src := series(n, r.Rank()+n)
				check(photon.PutWithCompletion(r.Photon, to, src, buffers[to].At(1), id(1), id(n), 0))
				equal(r.local(), id(1))
				clear(src)
				c := must(r.WaitCompletion(r.ctx, photon.AnySource, photon.ProbeLedger))
				equal(c, photon.Completion{ID: id(n), Source: from, Kind: photon.ProbeLedger})
				same(memory[1:n+1], series(n, from+n))
				equal(memory[0]|memory[n+1], 0)
				r.barrier()

				check(photon.GetWithCompletion(r.Photon, to, src, buffers[to].At(1), id(2), id(3), 0))
				for range 2 {
					if c := must(r.WaitCompletion(r.ctx, from, photon.ProbeAny)); c.Kind == photon.ProbeLedger {
						equal(c.ID, id(3))
						clear(memory)
					} else {
						equal(c.ID, id(2))
					}
				}
				same(src, series(n, r.Rank()+n))
				equal(r.Remaining(), 0)
			}
		}
	})
}

func TestFlagsHideIDs(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		memory := make([]int, 4)
		buffers := share(r, memory)
		if r.Rank() == 1 {
			for _, want := range []int{10, 11, 20, 21, 99} {
				equal(r.remote(0), id(want))
			}
			same(memory, []int{1, 2, 3, 4})
			r.findsNothing(photon.AnySource, photon.ProbeAny)
			return
		}
		all := []photon.Flags{0, photon.NoLCE, photon.NoRCE, photon.NoLCE | photon.NoRCE}
		got := make([]int, 4)
		for i, flags := range all {
			check(photon.PutWithCompletion(r.Photon, 1, []int{i + 1}, buffers[1].At(i), id(10+i), id(10+i), flags))
		}
		for i, flags := range all {
			check(photon.GetWithCompletion(r.Photon, 1, got[i:i+1], buffers[1].At(i), id(20+i), id(20+i), flags))
		}
		check(r.signal(1, id(30), id(30), photon.NoRCE)) // no event at either end
		var locals []photon.ID
		for r.Remaining() > 0 {
			c, found, err := r.ProbeCompletion(photon.AnySource, photon.ProbeEVQ)
			if check(err); found {
				locals = append(locals, c.ID)
			}
		}
		same(locals, []photon.ID{id(10), id(12), id(20), id(22)})
		same(got, []int{1, 2, 3, 4})
		check(r.signal(1, none, id(99), photon.NoLCE))
	})
}

func TestIDsAsIntegersAndBytes(t *testing.T) {
	run(t, 2, photon.Config{MaxIDSize: 4096}, func(r rank) {
		other := 1 - r.Rank()
		for _, n := range []int{1, 7, 8, 9, 4096, 2} {
			b := make([]byte, n)
			b[0], b[n-1] = 3, 5
			sent, want := photon.BytesID(b), string(b)
			clear(b)
			check(r.signal(other, sent, sent, 0))
			equal(r.local(), sent)
			got := r.remote(other)
			equal(got, sent)
			equal(string(got.Bytes()), want)
		}
		for _, n := range []uint64{0, 0, 1<<64 - 1} {
			check(r.signal(other, none, photon.IntID(n), photon.NoLCE))
			equal(r.remote(other), photon.IntID(n))
		}
		equal(photon.BytesID(nil), none)
		equal(id(7).String()+photon.BytesID([]byte("a")).String(), `7"a"`)
	})
}

func TestProbeBySourceAndKind(t *testing.T) {
	run(t, 3, photon.Config{}, func(r rank) {
		if r.Rank() > 0 {
			r.barrier()
			for i := range 3 {
				check(r.signal(0, none, id(10*r.Rank()+i), photon.NoLCE))
			}
			return
		}
		r.findsNothing(photon.AnySource, photon.ProbeAny)
		brief, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
		defer cancel()
		fails(errOf(r.WaitCompletion(brief, photon.AnySource, photon.ProbeAny)), context.DeadlineExceeded, "")
		r.barrier()
		for i := range 3 {
			equal(r.remote(2), id(20+i))
		}
		r.findsNothing(2, photon.ProbeLedger)
		equal(r.remote(1), id(10))
		r.findsNothing(1, photon.ProbeEVQ)

		check(r.signal(0, id(1), id(2), 0))
		equal(r.Remaining(), 1)
		r.findsNothing(2, photon.ProbeLedger)
		equal(must(r.WaitCompletion(r.ctx, 0, photon.ProbeAny)), photon.Completion{ID: id(1), Source: 0, Kind: photon.ProbeEVQ})
		equal(r.Remaining(), 0)
		equal(must(r.WaitCompletion(r.ctx, 0, photon.ProbeAny)), photon.Completion{ID: id(2), Source: 0, Kind: photon.ProbeLedger})
		equal(r.remote(photon.AnySource), id(11))

		for _, source := range []int{-2, 3} {
			fails(errOf(r.WaitCompletion(r.ctx, source, photon.ProbeAny)), yonder.ErrInvalid, "ranks 0 to 2")
		}
		for _, kind := range []photon.Kind{0, 4} {
			fails(errOf(r.WaitCompletion(r.ctx, 0, kind)), yonder.ErrInvalid, "no kind")
		}
	})
}

func TestRegistration(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		memory := make([]int, 10)
		fails(errOf(photon.GetBufferPrivate(r.Photon, memory)), yonder.ErrInvalid, "no registered range")
		fails(errOf(photon.RegisterBuffer(r.Photon, []string{""})), yonder.ErrInvalid, "pointers")
		fails(errOf(photon.GetBufferPrivate(r.Photon, []string{""})), yonder.ErrInvalid, "pointers")
		equal(must(photon.RegisterBuffer[int](r.Photon, nil)).Len(), 0)
		check(photon.UnregisterBuffer[int](r.Photon, nil))

		whole := must(photon.RegisterBuffer(r.Photon, memory))
		equal(must(photon.RegisterBuffer(r.Photon, memory)), whole)
		equal(must(photon.GetBufferPrivate(r.Photon, memory)), whole)
		equal([2]int{whole.Rank(), whole.At(3).Len()}, [2]int{r.Rank(), 7})
		fails(photon.UnregisterBuffer(r.Photon, memory[:5]), yonder.ErrInvalid, "not registered")
		check(photon.UnregisterBuffer(r.Photon, memory))

		other, parts := 1-r.Rank(), make([]photon.Buffer[int], 2)
		check(yonder.Allgather(r.ctx, r.world, parts, []photon.Buffer[int]{must(photon.GetBufferPrivate(r.Photon, memory[4:7]))}))
		put := func(at int) error {
			return photon.PutWithCompletion(r.Photon, other, []int{8, 9}, parts[other].At(at), none, id(at), photon.NoLCE)
		}
		fails(put(2), yonder.ErrBounds, "2 elements at index 2 are outside the buffer's 3")
		fails(put(-1), yonder.ErrBounds, "index -1")
		check(put(1))
		equal(r.remote(other), id(1))
		same(memory, []int{0, 0, 0, 0, 0, 8, 9, 0, 0, 0})

		check(photon.UnregisterBuffer(r.Photon, memory))
		fails(photon.UnregisterBuffer(r.Photon, memory), yonder.ErrInvalid, "not registered")
		r.barrier()
		check(put(0))
		c, err := r.WaitCompletion(r.ctx, other, photon.ProbeLedger)
		equal(c.ID, id(0))
		fails(err, yonder.ErrClosed, "unregistered")
		equal(memory[4], 0)

		check(photon.GetWithCompletion(r.Photon, other, []int{0}, parts[other], id(5), id(6), photon.NoLCE))
		c, err = r.WaitCompletion(r.ctx, other, photon.ProbeAny)
		equal(c, photon.Completion{ID: id(5), Source: other, Kind: photon.ProbeEVQ})
		fails(err, yonder.ErrClosed, "no such region")
		fails(r.Finalize(r.ctx), yonder.ErrClosed, "no such region")
	})
}

func TestMisusedTransfers(t *testing.T) {
	run(t, 2, photon.Config{MaxIDSize: -1, LedgerEntries: -1}, func(r rank) {
		buffers, long := share(r, make([]int, 2)), photon.BytesID(make([]byte, 9))
		second := rank{must(photon.Init(r.world.Job(), photon.Config{})), r.ctx, r.world}
		foreign := share(second, make([]int, 2))
		type transfer func(*photon.Photon, int, []int, photon.Buffer[int], photon.ID, photon.ID, photon.Flags) error
		for _, move := range []transfer{photon.PutWithCompletion[int], photon.GetWithCompletion[int]} {
			p, one := r.Photon, []int{1}
			fails(move(p, 2, one, buffers[1], none, none, 0), yonder.ErrInvalid, "rank 2: the job has ranks 0 to 1")
			fails(move(p, -1, one, buffers[1], none, none, 0), yonder.ErrInvalid, "rank -1")
			fails(move(p, 0, one, buffers[1], none, none, 0), yonder.ErrInvalid, "belongs to rank 1")
			fails(move(p, 0, one, photon.Buffer[int]{}, none, none, 0), yonder.ErrInvalid, "not registered")
			fails(move(p, 0, one, foreign[0], none, none, 0), yonder.ErrInvalid, "not registered")
			fails(move(p, 1, make([]int, 3), buffers[1], none, none, 0), yonder.ErrBounds, "3 elements")
			fails(move(p, 1, one, buffers[1].At(1<<61), none, none, 0), yonder.ErrBounds, "outside")
			fails(move(p, 1, one, buffers[1], long, none, 0), yonder.ErrInvalid, "9 bytes")
			fails(move(p, 1, one, buffers[1], none, long, 0), yonder.ErrInvalid, "9 bytes")
			fails(move(p, 1, one, buffers[1], none, none, 1), yonder.ErrInvalid, "no flag")
		}
		check(second.signal(1-r.Rank(), id(1), id(2), 0))
		equal(second.remote(photon.AnySource), id(2))
		check(second.Finalize(r.ctx))
		equal(r.Remaining(), 0)
		r.findsNothing(photon.AnySource, photon.ProbeAny)
	})
}

func TestInitAndFinalize(t *testing.T) {
	run(t, 2, photon.Config{}, func(r rank) {
		job := r.world.Job()
		fails(errOf(photon.Init(nil, photon.Config{})), yonder.ErrInvalid, "nil")
		fails(errOf(photon.Init(job, photon.Config{MaxIDSize: 4097})), yonder.ErrInvalid, "MaxIDSize")
		fails(errOf(photon.Init(job, photon.Config{LedgerEntries: -2})), yonder.ErrInvalid, "LedgerEntries")
		equal([2]int{r.Rank(), r.Size()}, [2]int{r.world.Rank(), 2})
		equal((*photon.Photon)(nil).Initialized(), false)
		equal(r.Initialized(), true)

		// Nobody probes these, and most have no room at the target.
		memory, other := make([]int, 500), 1-r.Rank()
		buffers, src := share(r, memory), series(500, 1)
		for i := range src {
			check(photon.PutWithCompletion(r.Photon, other, src[i:i+1], buffers[other].At(i), id(i), id(i), photon.NoLCE))
		}
		waiter, request := make(chan error), must(r.World().CollectiveInit(photon.Barrier, none, 0))
		go func() { waiter <- errOf(r.WaitCompletion(r.ctx, r.Rank(), photon.ProbeAny)) }()
		check(r.Finalize(r.ctx))
		same(memory, src)
		equal(r.Initialized(), false)
		for _, err := range []error{
			<-waiter,
			r.Finalize(r.ctx),
			r.signal(0, none, none, 0),
			photon.JoinBarrier(r.ctx, request),
			photon.UnregisterBuffer(r.Photon, memory),
			errOf(photon.RegisterBuffer(r.Photon, memory)),
			errOf(photon.GetBufferPrivate(r.Photon, memory)),
			errOf(r.CollectiveCommCreate([]int{r.Rank()})),
			errOf(r.World().CollectiveInit(photon.Barrier, none, 0)),
		} {
			fails(err, yonder.ErrClosed, "finalized")
		}
		r.barrier()
	}, scantCredit)
}
