package transport

// A Peeker is a Link on which a caller that expects a certain frame can wait for it, which spares it the way through
// Poll and the sink.
type Peeker interface {
	// Expect looks up to spins+1 times for the peer's next frame, and takes it if its Meta, but for More, and its A
	// and B are as given. It returns C and the payload, which is valid until the next call on the port or a link. It may decline
	// any frame, and does so now and then, so that the caller also polls. If warm is not nil, it keeps that byte
	// in the cache while it waits.
	Expect(meta, a, b uint64, spins int, warm *byte) (c uint64, payload []byte, ok bool)
	// ExpectShort is Expect for a frame with any B, which it returns. It declines a payload of more than 24 bytes.
	ExpectShort(meta, a uint64, spins int) (b, c uint64, payload []byte, ok bool)
	// Reply is Send for a payload of up to 24 bytes, if the peer has handed this side a line to answer in.
	// It returns where the payload lies, in memory that Deliver and Expect show the peer, or nil if it sent nothing.
	// That memory is reused once the peer has had the frame. claim is the word that the peer's Claim returns.
	Reply(h Header, payload []byte) (shared []byte, claim *uint64)
	// Claim returns a shared word, zero at first, for the two sides to settle who acts on a frame of the peer's.
	// It is valid once such a frame has come.
	Claim() *uint64
}
