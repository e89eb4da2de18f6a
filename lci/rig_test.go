package lci_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/lci"
)

// A rig is one rank of a test. Its checks panic, which fails the rank and so ends the others' waits.
type rig struct {
	*lci.Runtime
	ctx      context.Context
	world    *yonder.Group
	me, peer int
}

// scarce makes credit and room run out after a few messages.
var scarce = jobtest.Setting(func(s *join.Settings) { s.Credit, s.RingSize = 32<<10, 16<<10 })

func run(t *testing.T, ranks int, attr *lci.RuntimeAttr, body func(r *rig), opts ...yonder.Option) {
	t.Helper()
	jobtest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
		r := newRig(ctx, world, attr)
		body(r)
		return r.Free(ctx)
	}, opts...)
}

func newRig(ctx context.Context, world *yonder.Group, attr *lci.RuntimeAttr) *rig {
	rt := must(lci.AllocRuntime(ctx, world.Job(), attr))
	return &rig{rt, ctx, world, rt.RankMe(), (rt.RankMe() + 1) % rt.RankN()}
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func errOf[T any](_ T, err error) error { return err }

func equal[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

func same(got, want []byte) {
	if !bytes.Equal(got, want) {
		panic(fmt.Sprintf("got %d bytes, %.16x, want %d, %.16x", len(got), got, len(want), want))
	}
}

func fails(err, kind error, mention string) {
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		panic(fmt.Sprintf("got error %v, want %v that mentions %q", err, kind, mention))
	}
}

func refused(err error, mention string) { fails(err, yonder.ErrInvalid, mention) }
func closed(err error, mention string)  { fails(err, yonder.ErrClosed, mention) }

func payload(size, seed int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i*7 + i>>8 + seed*31 + 1)
	}
	return b
}

// sizes lie on both sides of each protocol's limit.
var sizes = []int{0, 1, 23, 24, 25, 64, 65, 3000, 8116, 8117, 300_000}

func (r *rig) queue() *lci.CQ { return must(r.AllocCQ(nil)) }

func (r *rig) next(q *lci.CQ) lci.Status { return must(q.Wait(r.ctx, nil)) }

func (r *rig) barrier() { ok(r.Barrier(r.ctx, nil)) }

// meet is a barrier that makes no progress on any device.
func (r *rig) meet() { ok(r.world.Barrier(r.ctx)) }

// mailbox is a queue that has the same number on every rank.
func (r *rig) mailbox(attr *lci.CompAttr) (*lci.CQ, lci.Rcomp) {
	q := must(r.AllocCQ(attr))
	rcomp := must(r.RegisterRcomp(q))
	r.meet()
	return q, rcomp
}

// expose registers memory, and returns every rank's handle.
func (r *rig) expose(d *lci.Device, memory []byte) (*lci.MR, []lci.RMR) {
	mr, rmrs := must(d.RegisterMemory(memory)), make([]lci.RMR, r.RankN())
	ok(lci.Allgather(r.ctx, r.Runtime, []lci.RMR{mr.RMR()}, rmrs, &lci.CollectiveOptions{Device: d}))
	return mr, rmrs
}

// settle makes sure that what every rank has sent on the default device has been delivered.
func (r *rig) settle() {
	ok(r.Barrier(r.ctx, &lci.CollectiveOptions{CompSemantic: lci.SemanticNetwork}))
	r.barrier()
	for must(r.Progress()) {
	}
}

// insist repeats a post until it is taken.
func (r *rig) insist(post func() (lci.Status, error)) lci.Status {
	for {
		if status := must(post()); !status.IsRetry() {
			return status
		}
		must(r.Progress())
	}
}

// complaint makes progress until that fails.
func (r *rig) complaint() (err error) {
	for err == nil {
		_, err = r.Progress()
	}
	return err
}

func empty(q *lci.CQ) { equal(must(q.Pop()).Code, lci.Retry) }

// briefly returns a context for a call that is meant to time out.
func (r *rig) briefly() context.Context {
	brief, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
	context.AfterFunc(brief, cancel)
	return brief
}
