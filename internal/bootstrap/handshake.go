package bootstrap

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/secure"
)

// A connection to YONDER_ROOT is TLS with keys that neither side knows, so each proves the secret over it:
//
//	member: hello, with its proof
//	root:   its proof, or zeros
//
// Both have a fixed size, so a stranger cannot make either side allocate.
var rootProtocol = secure.Protocol{Name: "root", Version: 2}

const handshakeTime = 10 * time.Second

type hello struct {
	Rank, Size    uint32
	Timeout, Left time.Duration // the member's start-up timeout, and what is left of it
	Proof         [sha256.Size]byte
}

var errWrongSecret = fault.New(fault.ErrInvalid, "rank 0 has another YONDER_SECRET")

func (p plain) proofs(c *secure.Conn) (member, root []byte, err error) {
	if member, err = c.Proof(p.key, "member"); err == nil {
		root, err = c.Proof(p.key, "root")
	}
	return member, root, err
}

// introduce is the member's side.
func (p plain) introduce(conn net.Conn, h hello, patience time.Duration) (*secure.Conn, error) {
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if err := rootProtocol.Expect(conn); errors.Is(err, secure.ErrOtherService) || errors.Is(err, secure.ErrOtherVersion) {
		return nil, fault.Otherwise(fault.ErrInvalid, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w, no greeting came: %w", errTryAgain, err)
	}
	var mine, want []byte
	theirs := make([]byte, sha256.Size)
	c, err := p.identity.Call(conn, false)
	if err == nil {
		mine, want, err = p.proofs(c)
	}
	if copy(h.Proof[:], mine); err == nil {
		err = binary.Write(c, binary.LittleEndian, h)
	}
	if err == nil {
		_, err = io.ReadFull(c, theirs)
	}
	if err != nil {
		return nil, fmt.Errorf("%w, the handshake broke off: %w", errTryAgain, err)
	}
	if !hmac.Equal(theirs, want) {
		return nil, errWrongSecret
	}
	return c, conn.SetDeadline(time.Time{})
}

// challenge is the root's side.
func (p plain) challenge(conn net.Conn) (a arrival, err error) {
	if a.conn, err = p.identity.Answer(conn, rootProtocol); err != nil {
		return a, err
	}
	want, mine, err := p.proofs(a.conn)
	if err = errors.Join(err, binary.Read(a.conn, binary.LittleEndian, &a.hello)); err != nil {
		return a, err
	}
	if !hmac.Equal(a.Proof[:], want) {
		_, err := a.conn.Write(make([]byte, sha256.Size))
		return a, errors.Join(errWrongSecret, err)
	}
	_, err = a.conn.Write(mine)
	return a, err
}
