// Package pmi is the wire format between a rank and its launcher: the lines of PMI-1, and yonder's extension of them.
package pmi

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxLine bounds a line, newline included.
	MaxLine = 4096

	// payloadField gives the number of raw bytes that follow the line. Only the extension uses it.
	payloadField = "yonder_bytes"
	// textField is the one field whose value may hold spaces. It runs to the end of the line.
	textField = "msg"
)

// ErrMalformed is what arrives but makes no sense.
var ErrMalformed = errors.New("malformed PMI message")

// Fields are the key=value pairs of a line, other than the command.
type Fields map[string]string

// A Message is one request or reply.
type Message struct {
	Command string
	Fields  Fields
	Payload []byte
}

// Refusal is a reply that reports a failure.
func Refusal(command, reason string) Message {
	return Message{Command: command, Fields: Fields{"rc": "-1", textField: reason[:min(len(reason), MaxLine/2)]}}
}

// Err returns the failure that a reply reports, if any. Servers may leave rc out on success.
func (m Message) Err() error {
	rc := m.Fields["rc"]
	switch {
	case rc == "" || rc == "0":
		return nil
	case m.Fields[textField] != "":
		return errors.New(m.Fields[textField])
	}
	return fmt.Errorf("%s has code %s", m.Command, rc)
}

// Int returns a field that must be a number.
func (m Message) Int(field string) (int, error) {
	n, err := strconv.Atoi(m.Fields[field])
	if err != nil {
		return 0, fmt.Errorf("%s has %s=%q, which is not a number", m.Command, field, m.Fields[field])
	}
	return n, nil
}

// Encode returns the message as it travels.
func (m Message) Encode() []byte {
	wire := []byte("cmd=" + m.Command)
	// Some PMI-1 libraries stop reading at a failing rc.
	if rc, ok := m.Fields["rc"]; ok {
		wire = fmt.Appendf(wire, " rc=%s", rc)
	}
	for _, key := range slices.Sorted(maps.Keys(m.Fields)) {
		if key != "rc" && key != textField {
			wire = fmt.Appendf(wire, " %s=%s", key, m.Fields[key])
		}
	}
	if len(m.Payload) > 0 {
		wire = fmt.Appendf(wire, " %s=%d", payloadField, len(m.Payload))
	}
	if text, ok := m.Fields[textField]; ok {
		wire = fmt.Appendf(wire, " %s=%s", textField, strings.ReplaceAll(text, "\n", " "))
	}
	return append(append(wire, '\n'), m.Payload...)
}

// A Reader reads messages from a stream.
type Reader struct{ in *bufio.Reader }

// NewReader returns a Reader, which may read ahead.
func NewReader(r io.Reader) *Reader { return &Reader{bufio.NewReaderSize(r, MaxLine)} }

// Read returns the next message, or io.EOF if the stream ends between two.
func (r *Reader) Read() (Message, error) {
	line, err := r.in.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return Message{}, fmt.Errorf("%w: a line is longer than %d bytes", ErrMalformed, MaxLine)
	case errors.Is(err, io.EOF) && len(line) > 0:
		return Message{}, io.ErrUnexpectedEOF
	case err != nil:
		return Message{}, err
	}
	m, err := parseLine(string(line[:len(line)-1]))
	if _, ok := m.Fields[payloadField]; err != nil || !ok {
		return m, err
	}
	size, err := m.Int(payloadField)
	if err != nil || size < 0 {
		return Message{}, fmt.Errorf("%w: %s has a payload of %q bytes", ErrMalformed, m.Command, m.Fields[payloadField])
	}
	delete(m.Fields, payloadField)
	// The buffer grows with the bytes that arrive, not with the number that the peer claims.
	var payload bytes.Buffer
	if _, err := io.CopyN(&payload, r.in, int64(size)); err != nil {
		return Message{}, fmt.Errorf("the payload of %s is cut short: %w", m.Command, io.ErrUnexpectedEOF)
	}
	m.Payload = payload.Bytes()
	return m, nil
}

func parseLine(line string) (Message, error) {
	m := Message{Fields: Fields{}}
	for rest := strings.TrimLeft(line, " "); rest != ""; rest = strings.TrimLeft(rest, " ") {
		var word string
		word, rest, _ = strings.Cut(rest, " ")
		key, value, ok := strings.Cut(word, "=")
		switch {
		case !ok || key == "":
			return Message{}, fmt.Errorf("%w: %.80q has a word that is not key=value", ErrMalformed, line)
		case key == "cmd":
			m.Command = value
		case key == textField && !strings.Contains(rest, "value="): // Hydra sends "msg=success value=V"
			m.Fields[key], rest = strings.TrimRight(value+" "+rest, " "), ""
		default:
			m.Fields[key] = value
		}
	}
	if m.Command == "" {
		return Message{}, fmt.Errorf("%w: %.80q has no command", ErrMalformed, line)
	}
	return m, nil
}
