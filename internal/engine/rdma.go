package engine

import "github.com/yonder-hpc/yonder/internal/transport"

// What a transport that moves data by itself needs to keep, for each operation, peer, lane and remote.
type (
	rdmaOp     struct{}
	rdmaPeer   struct{}
	rdmaLane   struct{}
	rdmaRemote struct{}
)

func (*Lane) severRDMA(*peer, func(*op) error) {}

// offerRead appends to an announcement the key with which its receiver can read the message, if the link allows that.
func (*peer) offerRead(_ *op, envelope []byte) []byte { return envelope }

// endOffer undoes offerRead, once the receiver is not reading.
func (*op) endOffer() {}

// dispatchRDMA acts on a frame that steers RDMA, or on one of no known kind.
func (l *Lane) dispatchRDMA(p *peer, h transport.Header, _ []byte) {
	l.violation(p, "a frame of unknown kind %d", uint8(h.Meta))
}
