package lci_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/lci"
	"github.com/yonder-hpc/yonder/yondertest"
)

// together passes a panic on to the rank, so that the first cause is reported and not what follows from it elsewhere.
func together(n int, body func(i int)) {
	ended := make(chan any, n)
	for i := range n {
		go func() {
			defer func() { ended <- recover() }()
			body(i)
		}()
	}
	for range n {
		if cause := <-ended; cause != nil {
			panic(cause)
		}
	}
}

func TestEveryOperationCompletesOnce(t *testing.T) {
	const goroutines, rounds, slot = 16, 24, 9000
	// Each round has a send, a receive, an active message, a put and a get, and three of them signal the peer too.
	const kinds = 8
	lengths := []int{8, 500, 8116, slot}
	for _, count := range []int{1, 4} {
		t.Run(fmt.Sprint(count, " devices"), func(t *testing.T) {
			run(t, 2, &lci.RuntimeAttr{PacketPool: lci.PacketPoolAttr{NPackets: 2}}, func(r *rig) {
				var seen [goroutines * rounds * kinds]atomic.Int32
				var total atomic.Int32
				memory, fixed := make([]byte, goroutines*rounds*slot), payload(slot, 0)
				note := func(status lci.Status) {
					ok(status.Err)
					id := int(status.Tag)
					if local, is := status.UserContext.(int); is {
						id = local
					}
					n := id / kinds
					switch size := lengths[n%len(lengths)]; id % kinds {
					case 1, 5:
						same(status.Data(), payload(size, n))
					case 4:
						same(status.Data(), fixed[:size])
					case 6:
						same(memory[n*slot:][:size], payload(size, n))
					}
					seen[id].Add(1)
					total.Add(1)
				}
				handler := must(r.AllocHandler(note, nil))
				rcomp := must(r.RegisterRcomp(handler))
				devices, targets, sources := make([]*lci.Device, count), make([]lci.RMR, count), make([]lci.RMR, count)
				for i := range devices {
					devices[i] = must(r.AllocDevice(r.ctx, nil))
					_, rmrs := r.expose(devices[i], memory)
					_, others := r.expose(devices[i], fixed)
					targets[i], sources[i] = rmrs[r.peer], others[r.peer]
				}
				progress := func() {
					for _, d := range devices {
						must(d.Progress())
					}
				}
				together(goroutines, func(g int) {
					for n := g * rounds; n < (g+1)*rounds; n++ {
						id, size, i := n*kinds, lengths[n%len(lengths)], g%count
						post := func(kind int, dir lci.Direction, buffer []byte, opt lci.Options) {
							opt.Device, opt.UserContext, opt.NoRetry = devices[i], id+kind, n%3 == 0
							status := lci.Status{Code: lci.Retry}
							for ; status.IsRetry(); progress() {
								status = must(r.PostComm(r.ctx, dir, r.peer, buffer, handler, &opt))
							}
							if status.IsDone() {
								note(status)
							}
						}
						post(1, lci.In, make([]byte, size), lci.Options{Tag: uint64(n)})
						post(0, lci.Out, payload(size, n), lci.Options{Tag: uint64(n)})
						post(2, lci.Out, payload(size, n), lci.Options{Tag: uint64(id + 5), RemoteComp: rcomp})
						post(3, lci.Out, payload(size, n), lci.Options{Tag: uint64(id + 6), RemoteComp: rcomp, RMR: targets[i], RemoteDisp: n * slot})
						post(4, lci.In, make([]byte, size), lci.Options{Tag: uint64(id + 7), RemoteComp: rcomp, RMR: sources[i]})
					}
					for int(total.Load()) < len(seen) {
						progress()
					}
				})
				for _, d := range devices {
					ok(d.Free(r.ctx))
				}
				for id := range seen {
					equal(seen[id].Load(), 1)
				}
				equal(r.DefaultPacketPool().Available(), 2)
			}, scarce)
		})
	}
}

// Only one goroutine polls at a time, so each must find a successor as it leaves.
func TestBlockedGoroutinesShareTheProgress(t *testing.T) {
	const goroutines = 32
	run(t, 2, nil, func(r *rig) {
		shared, rcomp := r.mailbox(nil)
		var sum atomic.Uint64
		together(goroutines, func(g int) {
			in := make([]byte, g*g*10)
			for round := range g + 1 {
				for turn := range 2 {
					if turn == r.me {
						must(r.PostSend(r.ctx, r.peer, payload(len(in), round), uint64(g), nil, nil))
					} else {
						must(r.PostRecv(r.ctx, r.peer, in, uint64(g), nil, nil))
						same(in, payload(len(in), round))
					}
				}
			}
			must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, &lci.Options{Tag: 1 << g}))
			sum.Add(r.next(shared).Tag)
		})
		equal(sum.Load(), 1<<goroutines-1)
	})
}

func names(err error, rank int, kind error) {
	var who *yonder.RankError
	fails(err, kind, fmt.Sprint("rank ", rank))
	equal(errors.As(err, &who) && who.Rank == rank, true)
}

func TestADeadRankIsAnErrorThatNamesIt(t *testing.T) {
	jobtest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		r := newRig(ctx, world, nil)
		d, large := r.DefaultDevice(), make([]byte, 200_000)
		q, rcomp := r.mailbox(nil)
		_, rmrs := r.expose(d, make([]byte, 8))
		pending := r.queue()
		if r.me != 2 {
			must(r.PostRecv(ctx, 2, nil, 1, pending, nil))
			must(r.PostSend(ctx, 2, large, 1, pending, &lci.Options{NoRetry: true}))
			ok(r.Barrier(ctx, &lci.CollectiveOptions{Comp: pending}))
		} else {
			for rank := range 2 {
				must(r.PostSend(ctx, rank, []byte("last"), 2, nil, &lci.Options{CompSemantic: lci.SemanticNetwork}))
			}
			for rank := range 2 {
				must(yonder.Recv(ctx, world, rank, 0, large))
			}
			yondertest.Kill(world)
			closed(errOf(r.PostRecv(context.Background(), 0, nil, 0, nil, nil)), "")
			closed(errOf(q.Wait(context.Background(), nil)), "")
			return nil
		}
		waits := []func() error{
			func() error { return errOf(r.PostRecv(ctx, 2, nil, 3, nil, nil)) },
			func() error { return errOf(r.PostRecv(ctx, lci.AnySource, nil, 3, nil, nil)) },
			func() error { return errOf(r.PostSend(ctx, 2, large, 3, nil, nil)) },
			func() error { return errOf(q.Wait(ctx, nil)) },
			func() error { return must(r.AllocSync(nil)).Wait(ctx, nil, nil) },
			func() error { ok(yonder.Send(ctx, world, 2, 0, large[:0])); return r.complaint() },
		}
		together(len(waits), func(i int) { names(waits[i](), 2, yonder.ErrRankFailed) })
		for _, err := range []error{
			waits[0](), waits[1](), waits[2](), waits[3](), r.Barrier(ctx, nil), errOf(r.AllocDevice(ctx, nil)),
			errOf(r.PostAM(ctx, 2, nil, q, rcomp, nil)),
			errOf(r.PostPut(ctx, 2, large[:8], q, 0, rmrs[2], nil)),
			errOf(r.PostGet(ctx, 2, large[:8], q, 0, rmrs[2], nil)),
		} {
			names(err, 2, yonder.ErrRankFailed)
		}
		equal(must(r.PostRecv(ctx, 2, large, 2, nil, nil)).Size, 4)

		equal(fmt.Sprint(r.AckFailed()), "[2]")
		for range 3 {
			status, err := pending.Wait(ctx, nil)
			names(err, 2, yonder.ErrRankFailed)
			equal(status.Code, lci.Done)
		}
		must(r.PostSend(ctx, 1-r.me, nil, 4, nil, nil))
		must(r.PostRecv(ctx, 1-r.me, nil, 4, nil, nil))
		must(r.PostAM(ctx, 1-r.me, large, nil, rcomp, nil))
		equal(r.next(q).Rank, 1-r.me)
		return r.Free(ctx)
	})
}

func TestARankThatLeavesIsAnError(t *testing.T) {
	jobtest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		r := newRig(ctx, world, nil)
		if r.me == 1 {
			return errOf(r.PostSend(ctx, 0, nil, 1, nil, nil))
		}
		names(errOf(r.PostRecv(ctx, 1, nil, 2, nil, nil)), 1, yonder.ErrRankLeft)
		must(r.PostRecv(ctx, 1, nil, 1, nil, nil))
		// This rank could still end a wait for any rank, and does.
		q := r.queue()
		rcomp := must(r.RegisterRcomp(q))
		fails(errOf(q.Wait(r.briefly(), nil)), context.DeadlineExceeded, "")
		equal(must(r.PostRecv(ctx, lci.AnySource, nil, 3, q, nil)).Code, lci.Posted)
		must(r.PostSend(ctx, 0, nil, 3, nil, &lci.Options{MatchingPolicy: lci.MatchTagOnly}))
		equal(r.next(q).Tag, 3)
		must(r.PostAM(ctx, 0, nil, nil, rcomp, nil))
		r.next(q)
		return r.Free(ctx)
	})
}
