package simnet

import "github.com/yonder-hpc/yonder/internal/transport"

// A fabricLink is a pipe with RDMA. Its transfers land in two pieces and in any order, some fail, and keys lapse.
type fabricLink struct{ *pipe }

type exposure struct {
	owner    *port
	key      transport.Key
	memory   []byte // nil once withdrawn
	writable bool
	refused  bool // a peer has found it lapsed
}

func (l fabricLink) Expose(memory []byte, writable bool) transport.Exposure {
	n := l.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(memory) == 0 || n.oneIn(32) {
		return nil
	}
	x := &exposure{owner: l.from, memory: memory, writable: writable}
	x.key = transport.Key{Epoch: l.from.epoch + 1, Secret: uint64(len(n.exposures))}
	n.exposures = append(n.exposures, x)
	return x
}

func (x *exposure) lapsed() bool {
	return x.memory == nil || x.owner.closed || x.key.Epoch != x.owner.epoch+1
}

func (x *exposure) Lapsed() bool {
	x.owner.owner.net.mu.Lock()
	defer x.owner.owner.net.mu.Unlock()
	return x.lapsed()
}

func (x *exposure) Withdraw(bool) {
	x.owner.owner.net.mu.Lock()
	defer x.owner.owner.net.mu.Unlock()
	x.memory = nil
}

func (fabricLink) Share(e transport.Exposure) transport.Key { return e.(*exposure).key }

func (l fabricLink) Honours(key transport.Key) bool {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	return l.honours(key)
}

func (l fabricLink) honours(key transport.Key) bool {
	return key.Epoch != 0 && !l.net.exposures[key.Secret].refused && !l.back.ended
}

type transfer struct {
	link    fabricLink
	target  *exposure
	write   bool
	local   []byte // what is left
	offset  int
	outcome transport.Outcome
}

func (l fabricLink) Start(write bool, local []byte, key transport.Key, offset uint64) transport.Transfer {
	n := l.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if !l.honours(key) || n.oneIn(32) {
		return nil
	}
	if n.oneIn(32) {
		l.to.epoch++
	}
	t := &transfer{link: l, target: n.exposures[key.Secret], write: write, local: local, offset: int(offset)}
	t.schedule(n.random.IntN(len(local) + 1))
	return t
}

func (t *transfer) schedule(size int) {
	n := t.link.net
	n.agenda.add(event{at: n.agenda.now + n.delay(t.link.latency), act: func() *port { return t.move(size) }})
}

func (t *transfer) move(size int) *port {
	l, x := t.link, t.target
	switch {
	case t.outcome != transport.Pending:
		return nil
	case x.lapsed():
		x.refused, t.outcome = true, transport.Failed
	case l.discards() || l.from.closed || l.isCut() || l.back.isCut() || l.net.oneIn(32) ||
		t.write && !x.writable || t.offset+len(t.local) > len(x.memory):
		t.outcome = transport.Failed
	default:
		if t.write {
			copy(x.memory[t.offset:], t.local[:size])
		} else {
			copy(t.local[:size], x.memory[t.offset:])
		}
		if t.local, t.offset = t.local[size:], t.offset+size; len(t.local) > 0 {
			t.schedule(len(t.local))
			return nil
		}
		t.outcome = transport.Delivered
	}
	l.from.stirred = true
	return l.from
}

func (t *transfer) Outcome() transport.Outcome {
	t.link.net.mu.Lock()
	defer t.link.net.mu.Unlock()
	return t.outcome
}

func (t *transfer) Recall() {
	t.link.net.mu.Lock()
	defer t.link.net.mu.Unlock()
	if t.outcome == transport.Pending {
		t.outcome = transport.Failed
	}
}

func (*transfer) Recycle() {}
