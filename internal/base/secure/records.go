package secure

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
)

const (
	headerSize = 5
	// Overhead is what a record adds to its text: the header, a type and the tag.
	Overhead = headerSize + 1 + 16
	// MaxRecord is the longest that TLS 1.3 allows.
	MaxRecord = headerSize + 16<<10 + 256
)

// A pipe is what TLS takes for its socket: the real one at first, and buffers after Detach.
type pipe struct {
	net.Conn
	in, out []byte
}

// errDry is temporary, so TLS reads on after it. Any error from Write would be final.
var errDry = os.ErrDeadlineExceeded

func (p *pipe) Read(b []byte) (int, error) {
	if p.Conn != nil {
		return p.Conn.Read(b)
	}
	if len(p.in) == 0 {
		return 0, errDry
	}
	n := copy(b, p.in)
	p.in = p.in[n:]
	return n, nil
}

func (p *pipe) Write(b []byte) (int, error) {
	if p.Conn != nil {
		return p.Conn.Write(b)
	}
	p.out = append(p.out, b...)
	return len(b), nil
}

// Detach parts TLS from its socket, for an owner that polls that itself and calls only Seal, Open and Pending. The
// far end must not have sent anything that is still unread.
func (c *Conn) Detach() { c.pipe.Conn = nil }

// Seal appends the records that carry text.
func (c *Conn) Seal(records, text []byte) ([]byte, error) {
	c.pipe.out = records
	_, err := c.Write(text)
	records, c.pipe.out = c.pipe.out, nil
	return records, err
}

// Open fills text from the whole records at the start of records, and returns how much of each it used. What is left
// of the last record comes first in the next call.
func (c *Conn) Open(text, records []byte) (n, used int, err error) {
	for n < len(text) {
		if !c.unread {
			size := recordSize(records[used:])
			if size == 0 {
				break
			}
			c.pipe.in, used = records[used:][:size], used+size
		}
		more, err := c.Read(text[n:])
		if n += more; err != nil && !errors.Is(err, errDry) {
			return n, used, err
		}
		c.unread = n == len(text)
	}
	return n, used, nil
}

// Pending reports whether Open may yield something without further records.
func (c *Conn) Pending(records []byte) bool { return c.unread || recordSize(records) > 0 }

// recordSize is 0 if the first record is not whole. Asking TLS instead would cost an idle poll an allocation.
func recordSize(records []byte) int {
	if len(records) < headerSize {
		return 0
	}
	switch size := headerSize + int(binary.BigEndian.Uint16(records[3:])); {
	case size > MaxRecord:
		return headerSize // for TLS to refuse
	case size <= len(records):
		return size
	}
	return 0
}
