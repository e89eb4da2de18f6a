//go:build cgo && linux

package ofi

import (
	"github.com/yonder-hpc/yonder/internal/transport"

	"testing"
)

// ForgetToken makes a port's packets to a peer look like a stranger's.
func ForgetToken(p transport.Port, peer int) { p.(*port).links[peer].theirToken++ }

// SendRaw queues a packet whose records are the given bytes.
func SendRaw(p transport.Port, peer int, records []byte) {
	l := p.(*port).links[peer]
	b := l.newPacket()
	b.bytes = append(b.bytes, records...)
	l.queue = append(l.queue, b)
	l.enlist()
}

// FramesOnly makes a rank that has opened no port do without RDMA and a wait descriptor.
func FramesOnly(t transport.Transport) {
	o := *t.(*Transport).offer
	o.sleepless = true
	t.(*Transport).offer, t.(*Transport).noRDMA = &o, "a test"
}

// FreeRecalls has RDMA start again at once after every recall, until the test ends.
func FreeRecalls(t *testing.T) {
	price := recallPrice
	recallPrice = 0
	t.Cleanup(func() { recallPrice = price })
}

// CacheIsSafe reports whether this process's libfabric could use RDMA on a device.
func CacheIsSafe() bool {
	l, err := load()
	return err == nil && l.cacheIsSafe
}

// Stop makes a rank as silent on TCP as a stopped process, until resume is called.
func Stop(t transport.Transport) (resume func()) {
	mu := &t.(*Transport).mu
	mu.Lock()
	return mu.Unlock
}
