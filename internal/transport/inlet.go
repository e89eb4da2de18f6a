package transport

// An Inlet is a Link on which a caller that expects a certain frame can wait for it, which spares it the way through
// Poll and the sink.
type Inlet interface {
	// Expect looks up to spins+1 times for the peer's next frame, and takes it if its Meta, but for More, and its A
	// and B are as given. It returns C and the payload, which is valid until the next call on the port or a link. It may decline
	// any frame, and does so now and then, so that the caller also polls. If warm is not nil, it keeps that byte
	// in the cache while it waits.
	Expect(meta, a, b uint64, spins int, warm *byte) (c uint64, payload []byte, ok bool)
}
