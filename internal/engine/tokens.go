package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// Tokens show the race detector the order that frames create between ranks of one process. It sees neither mapped
// memory nor raw sockets, so each frame also hands over a word on the heap.
type Tokens struct {
	words [1 << 12]atomic.Uint32
}

func (t *Tokens) word(from, to int, frame uint64) *atomic.Uint32 {
	return &t.words[uint64(ID(from).With(uint64(to)).With(frame))%uint64(len(t.words))]
}

// Stream frames are not counted, since they may arrive in pieces. Another kind goes before or after each.
func (t *Tokens) release(p *peer, h transport.Header) {
	if t != nil && h.Meta&transport.Stream == 0 {
		t.word(p.lane.engine.Rank(), p.rank, p.framesOut).Add(1)
	}
}

func (t *Tokens) acquire(p *peer, h transport.Header) {
	if t != nil && h.Meta&transport.Stream == 0 {
		t.word(p.rank, p.lane.engine.Rank(), p.framesIn).Load()
	}
}
