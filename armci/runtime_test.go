package armci_test

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"path"
	"strconv"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/armci"
	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestLifetime(t *testing.T) {
	fails(errorOf(armci.Init(t.Context(), nil)), yonder.ErrInvalid, "nil")
	run(t, 2, func(r *rank) {
		kept := malloc[int64](r, 1)
		for _, end := range []func(*armci.Runtime){func(rt *armci.Runtime) { ok(rt.Finalize(r.ctx)) }, (*armci.Runtime).Cleanup} {
			rt := must(armci.Init(r.ctx, r.job.Job()))
			equal(rt.Rank(), r.job.Rank())
			equal(rt.Size(), 2)
			a, g := must(armci.Malloc[int64](r.ctx, rt.World(), 1)), must(rt.World().Create([]int{1, 0}))
			ok(rt.CreateMutexes(r.ctx, 1))
			ok(armci.NbGet(a.At(r.next), make([]int64, 1), nil))
			fails(armci.PutV(r.ctx, []armci.Segment[int64]{{Remote: a.At(0)}, {Remote: kept.At(0)}}), yonder.ErrInvalid, "another runtime")
			end(rt)
			end(rt)
			equal(len(a.Local()), 0)
			x := []int64{1}
			for _, err := range []error{
				armci.Put(r.ctx, x, a.At(0)), a.Free(r.ctx), errorOf(armci.Malloc[byte](r.ctx, g, 1)),
				rt.Fence(r.ctx, 0), rt.AllFence(r.ctx), rt.Barrier(r.ctx), rt.WaitProc(r.ctx, 0), rt.WaitAll(r.ctx),
				rt.CreateMutexes(r.ctx, 1), rt.DestroyMutexes(r.ctx), rt.Lock(r.ctx, 0, 0), rt.Unlock(r.ctx, 0, 0),
				g.Barrier(r.ctx), errorOf(g.Create([]int{0})), errorOf(g.Scope(armci.ScopeNode)), armci.Gop(r.ctx, g, x, armci.Sum),
				armci.Bcast(r.ctx, g, x, 0), armci.Send(r.ctx, rt, 0, x, 0),
			} {
				fails(err, yonder.ErrClosed, "")
			}
		}
		ok(armci.PutValue(r.ctx, 5, kept.At(r.next)))
		r.barrier()
		same(kept.Local(), 5)
	})
}

func TestErrorEndsTheProcess(t *testing.T) {
	const variable = "ARMCI_TEST_CODE"
	if code, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		yondertest.Run(t, 1, body(func(r *rank) { r.Error("no luck", code) }))
		return
	}
	for code, status := range map[string]int{"7": 7, "0": 1, "256": 1} {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+code)
		_, err := child.Output()
		exit, exited := errors.AsType[*exec.ExitError](err)
		if !exited || exit.ExitCode() != status || string(exit.Stderr) != "rank 0: no luck (code "+code+")\n" {
			t.Errorf("code %s: got %v, want status %d and the message", code, err, status)
		}
	}
}

func TestAllocations(t *testing.T) {
	run(t, 3, func(r *rank) {
		uneven, empty := malloc[float64](r, 2*r.me), malloc[byte](r, 0)
		for member := range 3 {
			p := uneven.At(member)
			equal(p.Rank(), member)
			equal(p.Len(), 2*member)
			ok(armci.Put(r.ctx, nil, empty.At(member)))
			fails(armci.PutValue(r.ctx, 1, empty.At(member)), yonder.ErrBounds, "outside its 0")
		}
		same(uneven.Local(), make([]float64, 2*r.me)...)
		p := uneven.At(2).Add(3)
		same([]int{p.Offset(), p.Len(), armci.Cast[byte](p).Len(), p.Add(2).Len(), p.Add(-4).Len(), uneven.At(3).Rank()}, 3, 1, 8, 0, 0, -1)
		equal(p.Add(-9).Add(6), uneven.At(2))

		fails(errorOf(armci.Malloc[byte](r.ctx, r.World(), -1)), yonder.ErrInvalid, "-1")
		fails(errorOf(armci.Malloc[string](r.ctx, r.World(), 1)), yonder.ErrInvalid, "pointers")
		fails(armci.Bcast(r.ctx, r.World(), []string{""}, 0), yonder.ErrInvalid, "pointers")
		fails(armci.Send(r.ctx, r.Runtime, 0, []string{""}, 0), yonder.ErrInvalid, "pointers")
		pages := malloc[[4096]byte](r, 1)
		fails(armci.Get(r.ctx, pages.At(0).Add(1<<52), make([][4096]byte, 1)), yonder.ErrBounds, "outside")
		points := malloc[[3]float32](r, 2)
		ok(armci.Put(r.ctx, [][3]float32{{1, 2, 3}}, points.At(r.next).Add(1)))
		equal(must(armci.GetValue(r.ctx, armci.Cast[float32](points.At(r.next)).Add(4))), 2)
		fails(errorOf(armci.Malloc[byte](r.ctx, nil, 1)), yonder.ErrInvalid, "nil")
		fails(errorOf(armci.Malloc[int64](r.ctx, r.World(), r.me<<61)), yonder.ErrNoMemory, "")
		fails([]*armci.Allocation[byte]{malloc[byte](r, 1), empty}[r.me%2].Free(r.ctx), yonder.ErrMismatch, "different allocations")
		ok(empty.Free(r.ctx))
		ok(uneven.Free(r.ctx))
		fails(uneven.Free(r.ctx), yonder.ErrClosed, "already")
	})
	same(must(armci.MallocLocal[int32](2)), 0, 0)
	fails(errorOf(armci.MallocLocal[int32](-1)), yonder.ErrInvalid, "-1")
	fails(errorOf(armci.MallocLocal[int32](math.MaxInt)), yonder.ErrNoMemory, "")
}

// C names memory by address, and frees an empty part by a null pointer.
func TestAddresses(t *testing.T) {
	run(t, 3, func(r *rank) {
		rt := r.Core()
		var all []*armcicore.Allocation
		for i := range 60 {
			all = append(all, must(rt.World().Malloc(r.ctx, 0, i%5*(r.me+i%2)*100)))
		}
		for _, a := range all {
			for i := range a.Parts {
				p := &a.Parts[i]
				size := uint64(p.Remote.Size())
				if equal(p.Address == 0, size == 0); size == 0 {
					continue
				}
				if equal(p.Address%64, 0); r.SameNode(i) {
					equal(p.Address, layout.Address(p.Remote.Mapped()))
				}
				found, offset, err := rt.Find(i, p.Address+size-1)
				ok(err)
				equal(found, p)
				equal(uint64(offset), size-1)
				for _, outside := range []uint64{p.Address - 1, p.Address + size} {
					_, _, err = rt.Find(i, outside)
					fails(err, yonder.ErrBounds, "in no allocation of rank")
				}
			}
		}
		fails(errorOf(rt.World().FreeAt(r.ctx, all[1].Parts[r.me].Address+1)), yonder.ErrInvalid, "not the start")
		for _, a := range all {
			equal(must(rt.World().FreeAt(r.ctx, a.Parts[r.me].Address)), a)
			_, _, err := rt.Find(2, a.Parts[2].Address)
			fails(err, yonder.ErrBounds, "")
		}
		equal(must(rt.World().FreeAt(r.ctx, 0)), nil)
	})
}

func TestDomainsAndScopes(t *testing.T) {
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		const n = 5
		width := max(1, map[string]int{"shm": n, "mixed": 2}[path.Base(t.Name())])
		yondertest.Run(t, n, body(func(r *rank) {
			count, mine := (n+width-1)/width, r.me/width
			size := min(width, n-mine*width)
			same([]int{r.DomainCount(), r.DomainMyID(), r.DomainNprocs(-1), r.DomainGlobProcID(-1, 0)}, count, mine, size, mine*width)
			for rank := range n {
				equal(r.DomainID(rank), rank/width)
				equal(r.DomainGlobProcID(rank/width, rank%width), rank)
				equal(r.SameNode(rank), rank/width == mine)
			}
			same([]int{r.DomainID(-1), r.DomainID(n), r.DomainNprocs(count), r.DomainGlobProcID(count, 0), r.DomainGlobProcID(mine, size)},
				-1, -1, -1, -1, -1)

			for scope, want := range []int{n, size, count} {
				g, x := must(r.World().Scope(armci.Scope(scope))), []int{1}
				if armci.Scope(scope) == armci.ScopeMasters && r.me%width != 0 {
					fails(armci.Gop(r.ctx, g, x, armci.Sum), yonder.ErrInvalid, "not in the group")
					continue
				}
				ok(armci.Gop(r.ctx, g, x, armci.Sum))
				same(x, want)
			}
			fails(errorOf(r.World().Scope(3)), yonder.ErrInvalid, "scope 3")
		}), transport)
	})
}

func TestRanksThatAreNotConsecutiveShareNoDomain(t *testing.T) {
	yondertest.Run(t, 4, body(func(r *rank) { equal(r.DomainCount(), 4) }), jobtest.Setting(func(s *join.Settings) {
		s.Transport, s.Machine = "auto", func(rank int) string { return strconv.Itoa(rank % 2) }
	}))
}

func TestADeathIsNamed(t *testing.T) {
	jobtest.Run(t, 3, body(func(r *rank) {
		a := malloc[int64](r, 1)
		if r.me == 2 {
			r.hear(0)
			r.hear(1)
			yondertest.Kill(r.job)
			return
		}
		r.tell(2)
		names(errorOf(yonder.Recv[byte](r.ctx, r.job, 2, 0, nil)), yonder.ErrRankFailed, 2)
		for _, call := range everyTransfer(r.ctx, a.At(2)) {
			names(call(), yonder.ErrRankFailed, 2)
		}
		names(r.Fence(r.ctx, 2), yonder.ErrRankFailed, 2)
		ok(armci.PutValue(r.ctx, 1, a.At(1-r.me)))
		ok(r.AllFence(r.ctx))
		names(a.Free(r.ctx), yonder.ErrRankFailed, 2)
		names(r.Finalize(r.ctx), yonder.ErrRankFailed, 2)
	}))
}

func TestNothingAllocates(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector's build allocates")
	}
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		var finished sync.WaitGroup
		finished.Add(1)
		yondertest.Run(t, 2, body(func(r *rank) {
			a := malloc[int64](r, 8)
			if ok(r.CreateMutexes(r.ctx, 1)); r.me == 1 {
				finished.Wait()
				return
			}
			defer finished.Done()
			h, src := new(armci.Handle), counting(0, 2)
			h.SetAggregate()
			for i, call := range append(everyTransfer(r.ctx, a.At(1)),
				func() error { return armci.PutS(r.ctx, src, []int{1}, a.At(1), []int{4}, []int{1, 2}) },
				func() error { return errors.Join(armci.NbGet(a.At(1), src, h), h.Wait(r.ctx)) },
				func() error { return errors.Join(r.Lock(r.ctx, 0, 1), r.Unlock(r.ctx, 0, 1)) },
			) {
				if n := testing.AllocsPerRun(15, func() { ok(errors.Join(call(), r.WaitAll(r.ctx), r.AllFence(r.ctx))) }); n > 0 {
					t.Errorf("call %d allocates %v times", i, n)
				}
			}
		}), transport)
	})
}
