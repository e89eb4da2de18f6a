package engine

// What a transport that moves data by itself needs to keep, for each operation, peer, lane and remote.
type (
	rdmaOp     struct{}
	rdmaPeer   struct{}
	rdmaLane   struct{}
	rdmaRemote struct{}
)

func (*Lane) severRDMA(*peer, func(*op) error) {}
