package value

import (
	"encoding/binary"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// Message returns a value's data as a message, and the word to go beside it. A plain one is a message of one element.
// Any other begins with its type's name, for a receiver that wants another.
func Message[T any](v *T) (word uint64, data []byte, err error) {
	t := TypeOf[T]()
	if t.Plain {
		return t.word, Bytes(v), nil
	}
	data, err = Append(t, append(binary.AppendUvarint(make([]byte, 0, 256), uint64(len(t.Name))), t.Name...), v)
	return t.word, data, err
}

// FromMessage is the inverse of Message.
func FromMessage[T any](word uint64, data []byte, v *T) error {
	t, element := TypeOf[T](), dtype.Element(word)
	var sent string
	if element.IsEncoded() {
		d := decoder{in: data, spare: len(data)}
		if name := d.counted(); word != t.word {
			sent = "a value of " + string(name)
		}
		data = d.in
	} else if !t.Plain || len(data) != len(Bytes(v)) || word != t.word && word != 0 && t.word != 0 {
		if sent = fmt.Sprintf("a message of %d bytes", len(data)); word != 0 {
			sent = fmt.Sprintf("a message of %v, in %d bytes,", element, len(data))
		}
	}
	if sent != "" {
		return fault.New(fault.ErrMismatch, "%s cannot be received as a value of %s", sent, t.Name)
	}
	return Decode(t, data, v)
}
