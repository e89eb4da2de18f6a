package lci_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/lci"
)

var errBroken = errors.New("broken")

func TestSync(t *testing.T) {
	run(t, 1, nil, func(r *rig) {
		s, out := must(r.AllocSync(&lci.CompAttr{SyncThreshold: 2, UserContext: 7})), make([]lci.Status, 2)
		equal(s.Attr().UserContext, 7)
		for round := range uint64(2) {
			ok(s.Signal(lci.Status{Tag: round + 5}))
			equal(must(s.Test(out)), false)
			ok(s.Signal(lci.Status{Tag: round}))
			fails(s.Signal(lci.Status{}), lci.ErrFull, "full")
			refused(errOf(s.Test(out[:1])), "do not fit")
			refused(s.Wait(r.ctx, out[:1], nil), "do not fit")
			equal(must(s.Test(out)), true)
			equal([2]uint64{out[0].Tag, out[1].Tag}, [2]uint64{round + 5, round})
		}
		for _, opt := range []*lci.WaitOptions{nil, {NoProgress: true}} {
			time.AfterFunc(3*time.Millisecond, func() {
				ok(s.Signal(lci.Status{}))
				ok(s.Signal(lci.Status{Err: errBroken}))
			})
			fails(s.Wait(r.ctx, nil, opt), errBroken, "")
		}
		time.AfterFunc(time.Millisecond, func() { ok(s.Free()) })
		closed(s.Wait(r.ctx, nil, nil), "completion object")
		closed(s.Signal(lci.Status{}), "completion object")
		closed(errOf(s.Test(nil)), "completion object")
		closed(s.Free(), "completion object")
		refused(errOf(r.AllocSync(&lci.CompAttr{SyncThreshold: -1})), "SyncThreshold")
	})
}

func TestQueue(t *testing.T) {
	run(t, 1, nil, func(r *rig) {
		q, in, out := must(r.AllocCQ(&lci.CompAttr{CQDefaultLength: 4})), uint64(0), uint64(0)
		for round := range 30 {
			for range 2 * round {
				ok(q.Signal(lci.Status{Tag: in}))
				in++
			}
			for range round {
				equal(must(q.Pop()).Tag, out)
				out++
			}
		}
		for ; out < in; out++ {
			equal(r.next(q).Tag, out)
		}
		empty(q)

		rcomp := must(r.RegisterRcomp(q))
		must(r.PostAM(r.ctx, 0, nil, nil, rcomp, nil))
		brief, cancel := context.WithTimeout(r.ctx, 3*time.Millisecond)
		defer cancel()
		fails(errOf(q.Wait(brief, &lci.WaitOptions{NoProgress: true})), context.DeadlineExceeded, "completion queue")
		r.next(q)
		status, err := q.Wait(brief, nil)
		fails(err, context.DeadlineExceeded, "completion queue")
		equal(status.Code, lci.Retry)

		time.AfterFunc(time.Millisecond, func() { ok(q.Free()) })
		closed(errOf(q.Wait(r.ctx, nil)), "completion object")
		closed(errOf(q.Pop()), "completion object")
		refused(errOf(r.AllocCQ(&lci.CompAttr{CQType: 3})), "type 3")
	})
}

func TestFullQueueLosesNothing(t *testing.T) {
	run(t, 1, nil, func(r *rig) {
		q, rcomp := r.mailbox(&lci.CompAttr{CQType: lci.CQArray, CQDefaultLength: 3})
		for tag := range uint64(10) {
			must(r.PostAM(r.ctx, 0, nil, nil, rcomp, &lci.Options{Tag: tag}))
		}
		fails(r.complaint(), lci.ErrFull, "tag 3")
		r.settle()
		fails(q.Signal(lci.Status{}), lci.ErrFull, "full")
		for tag := range uint64(10) {
			equal(r.next(q).Tag, tag)
		}
		empty(q)
	})
}

func TestCounter(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		c := must(r.AllocCounter(nil))
		rcomp := must(r.RegisterRcomp(c))
		c.Set(100)
		for range 5 {
			must(r.PostAM(r.ctx, r.peer, nil, nil, rcomp, nil))
		}
		ok(c.Wait(r.ctx, 105, nil))
		equal(must(c.Get()), 105)
		time.AfterFunc(time.Millisecond, func() { c.Set(200) })
		ok(c.Wait(r.ctx, 150, nil))
		ok(c.Signal(lci.Status{Err: errBroken}))
		fails(errOf(c.Get()), errBroken, "")
		ok(c.Free())
		closed(c.Signal(lci.Status{}), "completion object")
		refused(errOf(r.AllocCounter(&lci.CompAttr{ZeroCopyAM: true})), "packet")
	})
}

// chain adds edges from the start through the nodes to the end.
func chain(g *lci.Graph, fn lci.EdgeFunc, nodes ...*lci.Node) {
	from := g.StartNode()
	for _, to := range append(nodes, g.EndNode()) {
		ok(g.AddEdge(from, to, fn))
		from = to
	}
}

func TestGraphRunsInOrderAndAgain(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		g, in := must(r.AllocGraph(&lci.GraphAttr{UserContext: "end"})), make([]byte, 20_000)
		var log, released []string
		node := func(name string, fn func(self *lci.Node) (lci.Status, error)) (self *lci.Node) {
			self = must(g.AddNode(func(value any) (lci.Status, error) {
				equal(value, any(name))
				return fn(self)
			}, &lci.NodeOptions{Value: name, Free: func(value any) { released = append(released, value.(string)) }}))
			return self
		}
		receive := node("receive", func(self *lci.Node) (lci.Status, error) {
			return r.PostRecv(r.ctx, r.peer, in, 1, g, &lci.Options{UserContext: self})
		})
		send := node("send", func(self *lci.Node) (lci.Status, error) {
			return r.PostSend(r.ctx, r.peer, payload(len(in), 0), 1, g, &lci.Options{UserContext: self, NoRetry: true})
		})
		manual := node("manual", func(*lci.Node) (lci.Status, error) { return lci.Status{Code: lci.Posted}, nil })
		chain(g, nil, send, must(g.AddNode(nil, nil)))
		chain(g, func(status lci.Status, src, dst any) {
			if src != nil {
				log = append(log, src.(string)+">"+dst.(string))
				equal(status.Size, map[any]int{"manual": 3, "receive": len(in)}[src])
			}
		}, manual, receive)

		for range 2 {
			log = nil
			ok(g.Start())
			refused(g.Start(), "running")
			refused(g.Free(), "running")
			refused(errOf(g.AddNode(nil, nil)), "running")
			refused(receive.MarkComplete(lci.Status{}), "not under way")
			equal(must(g.Test()).Code, lci.Retry)
			ok(manual.MarkComplete(lci.Status{Size: 3}))
			equal(must(g.Wait(r.ctx, nil)).UserContext, "end")
			equal(must(g.Test()).Code, lci.Done)
			equal(strings.Join(log, " "), "manual>receive receive>end")
			same(in, payload(len(in), 0))
		}
		refused(g.Signal(lci.Status{}), "UserContext")
		ok(g.Free())
		equal(strings.Join(released, " "), "receive send manual")
		closed(g.Start(), "completion object")
	})
}

func TestGraphEndsAndMisuse(t *testing.T) {
	run(t, 1, nil, func(r *rig) {
		q, released := r.queue(), 0
		g := must(r.AllocGraph(&lci.GraphAttr{Comp: q, UserContext: 1}))
		nodes := make([]*lci.Node, 10_000)
		for i := range nodes {
			nodes[i] = must(g.AddNode(nil, &lci.NodeOptions{Free: func(any) { released++ }}))
		}
		chain(g, nil, nodes...)
		ok(g.Start())
		equal(must(q.Pop()).UserContext, 1)
		equal(released, len(nodes))
		closed(errOf(g.Test()), "completion object")

		for mention, fn := range map[string]lci.NodeFunc{
			"broken":         func(any) (lci.Status, error) { return lci.Status{}, errBroken },
			"retry_nopacket": func(any) (lci.Status, error) { return lci.Status{Code: lci.RetryNoPacket}, nil },
		} {
			g = must(r.AllocGraph(nil))
			chain(g, nil, must(g.AddNode(fn, nil)), must(g.AddNode(func(any) (lci.Status, error) { panic("it ran") }, nil)))
			ok(g.Start())
			status, err := g.Test()
			equal(status.IsDone() && strings.Contains(err.Error(), mention), true)
		}

		g = must(r.AllocGraph(nil))
		a, b := must(g.AddNode(nil, nil)), must(g.AddNode(nil, nil))
		refused(g.Start(), "cannot be reached")
		chain(g, nil, a, b, a)
		refused(g.Start(), "cycle")
		refused(g.AddEdge(a, nodes[0], nil), "two nodes of its graph")
		refused(g.AddEdge(a, g.StartNode(), nil), "enters the start")
	})
}
