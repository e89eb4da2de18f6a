package transport

import "time"

// A CMAHandle names a buffer that a peer may read. The engine carries it there in a frame.
type CMAHandle struct {
	Ticket, Address uint64
}

// A CMA is a Link whose peer can read a buffer where it lies. Exactly one of Take and Reclaim succeeds, so the
// lender can stop waiting at any time and still know whether its data was received.
type CMA interface {
	// Lend offers data, which must stay reachable until Reclaim. It fails if too many loans are out.
	Lend(data []byte) (CMAHandle, bool)
	// Reclaim ends a loan of ours, and reports whether the peer had not taken it.
	Reclaim(loan CMAHandle) bool
	// Read fills dst from a peer's loan. It fails where such reads are denied. The bytes count only once taken.
	Read(loan CMAHandle, offset int, dst []byte) bool
	// Take ends a peer's loan, and reports whether the peer had not reclaimed it.
	Take(loan CMAHandle) bool
}

// An Immediate is a Link whose frames are with the peer when Send returns, so that nobody need ask Port.Buffered.
type Immediate interface {
	Immediate()
}

// A Doorbell is a Link that can wake the peer's port although that is not armed.
type Doorbell interface {
	// Ring is told how long an answer that needs nothing of the peer's program has been awaited. It reports whether it
	// has rung, or never will for this wait.
	Ring(waited time.Duration) (done bool)
}

// A DoorbellSink is a Sink that hears a peer's Ring. Rung never blocks, and may be called from any goroutine.
type DoorbellSink interface {
	Rung()
}

// An RDMA is a Link that reads and writes a peer's memory by RDMA. Transfers are in no order, among themselves or with
// frames. Any may fail and any key may lapse, harmlessly: the engine then moves the data in frames, and no part of a
// failed transfer lands after a later frame. Dropping a peer or closing the port ends its transfers and its keys.
// The sink may call all of this from Deliver.
type RDMA interface {
	// Expose opens memory to those peers of the port that are given its key. It returns nil if it cannot.
	Expose(memory []byte, writable bool) Exposure
	// Share returns the key of an exposure that has not lapsed, for a frame to carry to this link's peer.
	Share(e Exposure) Key
	// Honours reports whether a key from this link's peer has not lapsed, as far as this rank has heard.
	Honours(key Key) bool
	// Start writes local, which is not empty, to the peer's memory, or reads it from there. It returns nil if it cannot.
	Start(write bool, local []byte, key Key, offset uint64) Transfer
}

// A Key lets a peer reach exposed memory. The zero Key reaches none.
type Key struct {
	Epoch, Secret, Address uint64
}

// An Exposure is memory that peers can reach.
type Exposure interface {
	// Lapsed reports whether they no longer can.
	Lapsed() bool
	// Withdraw ends it. The memory is not touched afterwards. That is dear unless the caller knows it to be unused.
	Withdraw(unused bool)
}

// A Transfer is an RDMA operation. Poll reports, and Arm covers, a change of its outcome.
type Transfer interface {
	Outcome() Outcome
	// Recall fails the transfer, and perhaps others, if it is pending. It waits for no peer, but it is dear.
	Recall()
	// Recycle, which is optional, gives up a transfer that is not pending, so that short ones allocate nothing.
	Recycle()
}

// An Outcome is how far a Transfer is. Unless it is Pending, the local memory is no longer touched.
type Outcome uint8

// Outcomes.
const (
	Pending Outcome = iota
	Delivered
	Failed
)

// A Dozer is a Port that can let Quiet frames wait, so that their arrival does not interrupt a rank that computes.
type Dozer interface {
	// Doze is Arm, except that a Quiet frame need not wake the port while its link has room. Arm or Disarm ends it.
	Doze() bool
}
