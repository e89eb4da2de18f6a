package bootstrap

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// The handshake at YONDER_ROOT has three messages of fixed size, so a stranger cannot make either side allocate:
//
//	root:   banner, nonce
//	member: hello (with a nonce of its own), HMAC of all so far
//	root:   another HMAC of the same, or zeros
//
// The nonces make a recording useless, and the two HMACs differ in a label, so that neither passes for the other.
const (
	bannerName    = "yonder root "
	banner        = bannerName + pmi.Version + "\n"
	handshakeTime = 10 * time.Second
)

type hello struct {
	Rank, Size    uint32
	Timeout, Left time.Duration // the member's start-up timeout, and what is left of it
	Nonce         [nonceSize]byte
}

var errWrongSecret = fault.New(fault.ErrInvalid, "rank 0 has another YONDER_SECRET")

// introduce is the member's side.
func introduce(conn net.Conn, key []byte, h hello, patience time.Duration) error {
	challenge, proof := make([]byte, len(banner)+nonceSize), make([]byte, sha256.Size)
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, challenge); err != nil {
		return fmt.Errorf("%w, no greeting came: %w", errTryAgain, err)
	}
	if line, _, _ := bytes.Cut(challenge, []byte("\n")); !bytes.HasPrefix(challenge, []byte(banner)) {
		if version, ours := bytes.CutPrefix(line, []byte(bannerName)); ours {
			return fmt.Errorf("rank 0 speaks version %q of the start-up protocol, and this rank %q", version, pmi.Version)
		}
		return fmt.Errorf("another service has that port: it says %q", line)
	}

	copy(h.Nonce[:], newNonce())
	message, err := binary.Append(nil, binary.LittleEndian, h)
	if err != nil {
		return err
	}
	if _, err = conn.Write(append(bytes.Clone(message), sign(key, []byte("member"), challenge, message)...)); err == nil {
		_, err = io.ReadFull(conn, proof)
	}
	if err != nil {
		return fmt.Errorf("%w, the handshake broke off: %w", errTryAgain, err)
	}
	if !hmac.Equal(proof, sign(key, []byte("root"), challenge, message)) {
		return errWrongSecret
	}
	return conn.SetDeadline(time.Time{})
}

// challenge is the root's side.
func challenge(conn net.Conn, key []byte) (h hello, err error) {
	challenge := append([]byte(banner), newNonce()...)
	answer := make([]byte, binary.Size(h)+sha256.Size)
	if _, err := conn.Write(challenge); err != nil {
		return h, err
	}
	if _, err := io.ReadFull(conn, answer); err != nil {
		return h, err
	}
	message, proof := answer[:binary.Size(h)], answer[binary.Size(h):]
	if !hmac.Equal(proof, sign(key, []byte("member"), challenge, message)) {
		_, err := conn.Write(make([]byte, sha256.Size))
		return h, errors.Join(errWrongSecret, err)
	}
	if _, err := conn.Write(sign(key, []byte("root"), challenge, message)); err != nil {
		return h, err
	}
	_, err = binary.Decode(message, binary.LittleEndian, &h)
	return h, err
}
