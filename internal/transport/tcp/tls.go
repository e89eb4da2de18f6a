package tcp

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/secure"
)

// cipherBatch is how much is encrypted for one system call, or read for one. It stays in the cache, its
// records fit one segment of 64 KiB, and the peer decrypts one batch while the next is made.
const cipherBatch = 63 << 10

// A cipher is TLS over a socket that never blocks. It behaves as the bare socket does, but that pending may be true
// when the kernel has nothing.
type cipher struct {
	tls *secure.Conn

	out    []byte // records, of which the socket has taken out[:taken]
	taken  int
	covers int // bytes of text in out

	in         []byte // records, from start to end
	start, end int
	crowded    bool  // the last read filled in
	err        error // to be returned after the text that came before it
}

// write counts text as taken only once the socket has taken its records, so that the link's account of what is
// buffered stays true. The link offers the rest again, as it must to a bare socket, and what has been encrypted
// already is then skipped.
func (c *cipher) write(to socket, parts [3][]byte) (n int, err error) {
	for {
		if c.covers > 0 {
			more, err := to.write(c.out[c.taken:], nil, nil)
			if c.taken += more; err != nil || c.taken < len(c.out) {
				return n, err
			}
			n += c.covers
			c.out, c.taken, c.covers = c.out[:0], 0, 0
		}
		if err := c.seal(parts, n); err != nil || c.covers == 0 {
			return n, err
		}
	}
}

// seal encrypts the batch that follows skip bytes.
func (c *cipher) seal(parts [3][]byte, skip int) (err error) {
	for _, part := range parts {
		if skip >= len(part) {
			skip -= len(part)
			continue
		}
		text := part[skip:min(len(part), skip+cipherBatch)]
		c.covers += len(text)
		if c.out, err = c.tls.Seal(c.out, text); err != nil || skip+len(text) < len(part) {
			return err
		}
		skip = 0
	}
	return nil
}

// finish returns all that the socket has yet to take, if text is the last that is offered.
func (c *cipher) finish(text []byte) []byte {
	records, _ := c.tls.Seal(c.out, text[min(c.covers, len(text)):]) // It fails only once reading has.
	c.out = nil
	return records[c.taken:]
}

// read fills first, then second. It returns 0 and no error only if the socket has run dry.
func (c *cipher) read(from socket, first, second []byte) (n int, err error) {
	for more := true; ; more = c.crowded {
		if n < len(first) {
			n += c.open(first[n:])
		}
		if n >= len(first) {
			n += c.open(second[n-len(first):])
		}
		switch {
		case c.err != nil && n == 0:
			return 0, c.err
		case c.err != nil, n == len(first)+len(second), n > 0 && !more:
			return n, nil
		}
		room := c.makeRoom()
		got, err := from.read(room, nil)
		c.end, c.crowded, c.err = c.end+got, got == len(room), err
		if got == 0 && err == nil {
			return n, nil
		}
	}
}

func (c *cipher) open(text []byte) int {
	if c.err != nil {
		return 0
	}
	n, used, err := c.tls.Open(text, c.in[c.start:c.end])
	if c.start += used; err != nil {
		c.err = fmt.Errorf("%w: %v", errProtocol, err) //nolint:errorlint // An EOF from TLS is not the socket's.
	}
	return n
}

// makeRoom is called with less than a record left.
func (c *cipher) makeRoom() []byte {
	in := c.in
	if in == nil || c.crowded && len(in) < cipherBatch+secure.MaxRecord {
		in = make([]byte, min(max(firstReadBuffer, 4*len(in)), cipherBatch+secure.MaxRecord))
	}
	if c.start > 0 || len(in) > len(c.in) {
		c.in, c.start, c.end = in, 0, copy(in, c.in[c.start:c.end])
	}
	return c.in[c.end:]
}

func (c *cipher) pending() bool { return c.err != nil || c.tls.Pending(c.in[c.start:c.end]) }

// A wire is a finished connection.
type wire struct {
	fd     int
	cipher *cipher // nil if it is in clear
}

var noWire = wire{fd: noSocket}

func (w *wire) read(first, second []byte) (int, error) {
	if w.cipher != nil {
		return w.cipher.read(socket(w.fd), first, second)
	}
	return socket(w.fd).read(first, second)
}

func (w *wire) offer(first, second, third []byte) (int, error) {
	if w.cipher != nil {
		return w.cipher.write(socket(w.fd), [3][]byte{first, second, third})
	}
	return socket(w.fd).write(first, second, third)
}
