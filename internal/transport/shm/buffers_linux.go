package shm

// Each ring brings a few buffers to its pair.
const (
	bufferSize     = chunk
	buffersPerRing = 16
)

func buffersFor(data int) int { return min(data/8/bufferSize, buffersPerRing) }

// buffers are to payloads what boxes are to frames: one belongs to whoever last read it, and whose core thus holds its
// lines. Traffic that goes both ways keeps to a few of them, where it would go round two rings and push the program's data
// out of the cache. They are numbered from the lower rank's ring on, and each starts with its ring's sender.
type buffers struct {
	areas  [2][]byte
	ours   [2 * buffersPerRing]uint8 // the latest last
	nOurs  int
	theirs uint32 // a bit for each
}

func (b *buffers) add(area []byte, fromLower, ours bool) {
	side := 1
	if fromLower {
		side = 0
	}
	b.areas[side] = area
	for i := range len(area) / bufferSize {
		n := uint8(side*buffersPerRing + i)
		if b.theirs |= 1 << n; ours {
			b.take(n)
		}
	}
}

func (b *buffers) bytes(n uint8) []byte {
	return b.areas[n/buffersPerRing][int(n%buffersPerRing)*bufferSize:][:bufferSize]
}

// give returns a buffer to send in, which is then the peer's.
func (b *buffers) give() uint8 {
	b.nOurs--
	n := b.ours[b.nOurs]
	b.theirs |= 1 << n
	return n
}

func (b *buffers) isTheirs(n uint8) bool { return b.theirs>>n&1 != 0 }

// take makes a buffer ours, once its payload has been used.
func (b *buffers) take(n uint8) {
	b.theirs &^= 1 << n
	b.ours[b.nOurs] = n
	b.nOurs++
}
