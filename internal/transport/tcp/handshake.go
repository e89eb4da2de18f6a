package tcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// The handshake has four messages, all of fixed size:
//
//	caller:  preamble, from, to, lane, nonce, MAC    the hello; its MAC keeps strangers from drawing one out of us
//	callee:  preamble, verdict, nonce, MAC           proves the callee, by covering the caller's nonce
//	caller:  MAC                                     proves the caller, by covering the callee's nonce
//	callee:  verdict                                 says whether this connection is the one that the pair uses
//
// Each MAC covers its step's number and everything before it. The preamble is the same in every wire version.
const (
	magic       = "yonder\r\n"
	wireVersion = 1

	preambleSize = len(magic) + 4
	nonceSize    = 16
	macSize      = sha256.Size
	helloSize    = preambleSize + 4 + 4 + 8 + nonceSize + macSize
	replySize    = preambleSize + 1 + nonceSize + macSize
)

// A verdict is the callee's answer. All but proceed are errors.
type verdict byte

const (
	proceed   verdict = iota + 1
	again             // the callee is crowded, or its own call takes precedence
	denied            // wrong secret, rank or version
	cutOff            // the callee has dropped or lost the caller
	exhausted         // the callee has no descriptor left
)

func (v verdict) Error() string {
	switch v {
	case again:
		return "it is busy"
	case denied:
		return "it is another rank, or has another secret"
	case cutOff:
		return "it has cut this rank off"
	case exhausted:
		return "it has run out of descriptors"
	default:
		return fmt.Sprintf("it gave the unknown answer %d", byte(v))
	}
}

var (
	errNotYonder = errors.New("it is not a yonder rank")
	errNoProof   = errors.New("it did not prove that it knows the job's secret")
)

type versionError uint32

func (v versionError) Error() string {
	return fmt.Sprintf("it speaks TCP wire version %d and this rank speaks version %d: build every rank with the same yonder", uint32(v), wireVersion)
}

// A route is what a connection is for.
type route struct {
	from, to int
	lane     transport.LaneID
}

// A handshake is one side's record of the exchange so far.
type handshake struct {
	conn       io.ReadWriter
	secret     []byte
	transcript []byte
	step       byte
}

func preamble() []byte {
	return binary.LittleEndian.AppendUint32([]byte(magic), wireVersion)
}

func nonce() []byte {
	b := make([]byte, nonceSize)
	_, _ = rand.Read(b) // It never fails.
	return b
}

// sign adds a message to the transcript and returns its MAC.
func (h *handshake) sign(message []byte) []byte {
	h.step++
	h.transcript = append(h.transcript, message...)
	mac := hmac.New(sha256.New, h.secret)
	mac.Write([]byte{h.step})
	mac.Write(h.transcript)
	return mac.Sum(nil)
}

func (h *handshake) send(message []byte) error {
	_, err := h.conn.Write(append(message, h.sign(message)...))
	return err
}

func (h *handshake) verify(signed []byte) bool {
	end := len(signed) - macSize
	return hmac.Equal(signed[end:], h.sign(signed[:end]))
}

// receive reads a message that starts with the preamble.
func (h *handshake) receive(size int) ([]byte, error) {
	message := make([]byte, size)
	n, err := io.ReadAtLeast(h.conn, message, preambleSize)
	if err != nil {
		return nil, err
	}
	if string(message[:len(magic)]) != magic {
		return nil, errNotYonder
	}
	if version := binary.LittleEndian.Uint32(message[len(magic):]); version != wireVersion {
		return nil, versionError(version)
	}
	_, err = io.ReadFull(h.conn, message[n:])
	return message, err
}

// challenge is the caller's first half. It succeeds if the callee is the rank that the route names.
func (h *handshake) challenge(r route) error {
	hello := binary.LittleEndian.AppendUint32(preamble(), uint32(r.from))
	hello = binary.LittleEndian.AppendUint32(hello, uint32(r.to))
	hello = binary.LittleEndian.AppendUint64(hello, uint64(r.lane))
	if err := h.send(append(hello, nonce()...)); err != nil {
		return err
	}
	reply, err := h.receive(replySize)
	switch {
	case err != nil:
		return err
	case verdict(reply[preambleSize]) != proceed:
		return verdict(reply[preambleSize])
	case !h.verify(reply):
		return errNoProof
	}
	return nil
}

// commit is the caller's second half. It succeeds if the callee has taken the connection into use.
func (h *handshake) commit() error {
	if err := h.send(nil); err != nil {
		return err
	}
	var answer [1]byte
	if _, err := io.ReadFull(h.conn, answer[:]); err != nil {
		return err
	}
	if v := verdict(answer[0]); v != proceed {
		return v
	}
	return nil
}

// hello is the callee's first half. The hello may still be a replay.
func (h *handshake) hello(rank, size int) (route, error) {
	hello, err := h.receive(helloSize)
	if err != nil {
		return route{}, err
	}
	fields := hello[preambleSize:]
	r := route{
		from: int(binary.LittleEndian.Uint32(fields)),
		to:   int(binary.LittleEndian.Uint32(fields[4:])),
		lane: transport.LaneID(binary.LittleEndian.Uint64(fields[8:])),
	}
	if !h.verify(hello) || r.to != rank || r.from == rank || r.from < 0 || r.from >= size {
		return route{}, denied
	}
	return r, nil
}

// answer is the callee's second half. It succeeds if the caller knows the secret. The last verdict is still owed.
func (h *handshake) answer() error {
	if err := h.send(append(append(preamble(), byte(proceed)), nonce()...)); err != nil {
		return err
	}
	proof := make([]byte, macSize)
	if _, err := io.ReadFull(h.conn, proof); err != nil {
		return err
	}
	if !h.verify(proof) {
		return errNoProof
	}
	return nil
}

// refusal is the reply that ends a handshake after the hello.
func refusal(v verdict) []byte {
	return append(append(preamble(), byte(v)), make([]byte, nonceSize+macSize)...)
}
