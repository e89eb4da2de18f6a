package engine

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Tokens show the race detector the order that frames create between ranks of one process. It sees neither mapped
// memory nor raw sockets, so each frame also hands over a word on the heap.
type Tokens struct {
	words [1 << 12]atomic.Uint32
}

// Stream frames may arrive in pieces, so they are not counted, and those of a pair share a word.
func (t *Tokens) word(from, to int, frame uint64, h transport.Header) *atomic.Uint32 {
	if h.Meta&transport.Stream != 0 {
		frame = ^uint64(0)
	}
	return &t.words[uint64(ID(from).With(uint64(to)).With(frame))%uint64(len(t.words))]
}

func (t *Tokens) release(p *peer, h transport.Header) {
	if t != nil {
		t.word(p.lane.engine.Rank(), p.rank, p.framesOut, h).Add(1)
	}
}

// acquire takes a frame's token, unless the program cannot yet know that the frame has come. Whoever polls would pass
// the order on to the whole rank through the lane's lock, and so hide a race with what the sender did before. The token
// of a short message or a notification is therefore left in l.token, for the call that consumes it.
func (t *Tokens) acquire(p *peer, h transport.Header) {
	l := p.lane
	if l.token = nil; t == nil {
		return
	}
	token := t.word(p.rank, l.engine.Rank(), p.framesIn, h)
	switch uint8(h.Meta) {
	case wire.Arrive, wire.Release, wire.Credit, wire.Probe:
	case wire.Notify:
		l.token = token
	case wire.Eager:
		if s := l.spaces[h.A]; s != nil && s.policy != plain {
			l.token = token
			break
		}
		fallthrough
	default:
		token.Load()
	}
}

func redeem(token *atomic.Uint32) {
	if cpu.Race && token != nil {
		token.Load()
	}
}

// noteTokens holds those of a region's counted notifications, oldest first.
type noteTokens map[uint64][]*atomic.Uint32

func (n *noteTokens) push(id uint64, token *atomic.Uint32) {
	if !cpu.Race {
		return
	}
	if *n == nil {
		*n = noteTokens{}
	}
	(*n)[id] = append((*n)[id], token)
}

func (n noteTokens) redeem(id uint64) {
	if cpu.Race {
		redeem(n[id][0])
		n[id] = n[id][1:]
	}
}
