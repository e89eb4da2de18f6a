package transport

// A Loan names a buffer that a peer may read. The engine carries it there in a frame.
type Loan struct {
	Ticket, Address uint64
}

// A Lender is a Link whose peer can read a buffer where it lies. Exactly one of Take and Reclaim succeeds, so the
// lender can stop waiting at any time and still know whether its data was received.
type Lender interface {
	// Lend offers data, which must stay reachable until Reclaim. It fails if too many loans are out.
	Lend(data []byte) (Loan, bool)
	// Reclaim ends a loan of ours, and reports whether the peer had not taken it.
	Reclaim(loan Loan) bool
	// Read fills dst from a peer's loan. It fails where such reads are denied. The bytes count only once taken.
	Read(loan Loan, offset int, dst []byte) bool
	// Take ends a peer's loan, and reports whether the peer had not reclaimed it.
	Take(loan Loan) bool
}

// An Immediate is a Link whose frames are with the peer when Send returns, so that nobody need ask Port.Buffered.
type Immediate interface {
	Immediate()
}
