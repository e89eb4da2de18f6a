package engine

import (
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	loopbackPayload = 32 << 10
	loopbackFrames  = 16
)

// loopback is a lane's link to itself. Frames wait until the operation that sent them has finished its step.
type loopback struct {
	frames list.List[loopFrame]
	length int
	free   []*loopFrame
}

type loopFrame struct {
	node    list.Node[loopFrame]
	header  transport.Header
	payload []byte
}

func (*loopback) Limits() transport.Limits {
	return transport.Limits{Payload: loopbackPayload, Chunk: loopbackPayload}
}

func (b *loopback) empty() bool { return b.length == 0 }

func (b *loopback) Send(h transport.Header, payload []byte) bool {
	if b.length == loopbackFrames {
		return false
	}
	f := take(&b.free)
	if f == nil {
		f = new(loopFrame)
		f.node.Value = f
	}
	f.header, f.payload = h, append(f.payload[:0], payload...)
	b.frames.Push(&f.node)
	b.length++
	return true
}

func (b *loopback) poll(l *Lane) (worked bool) {
	for range 2 * loopbackFrames {
		first := b.frames.Front()
		if first == nil || !(*sink)(l).Deliver(l.engine.Rank(), first.Value.header, first.Value.payload) {
			break
		}
		give(&b.free, b.frames.Pop())
		b.length--
		worked = true
	}
	if worked {
		l.checkWatches()
	}
	return worked
}

// nowhere is the link to a rank that has failed.
type nowhere struct{}

func (nowhere) Send(transport.Header, []byte) bool { return true }

func (nowhere) Limits() transport.Limits {
	return transport.Limits{Payload: loopbackPayload, Chunk: loopbackPayload}
}
