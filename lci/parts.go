package lci

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

// A list of buffers travels as one message: their number, each one's length, and then their bytes.

// joinParts copies a list of buffers into a message.
func joinParts(parts [][]byte) []byte {
	lengths := wire.AppendWords(nil, uint64(len(parts)))
	for _, part := range parts {
		lengths = wire.AppendWords(lengths, uint64(len(part)))
	}
	return slices.Concat(append([][]byte{lengths}, parts...)...)
}

var errBadParts = fault.New(fault.ErrInvalid, "the lengths in a list of buffers do not add up to its size")

// splitParts returns the buffers in a message that joinParts made, without copying them.
func splitParts(message []byte) ([][]byte, error) {
	if len(message) < wire.WordSize || wire.Word(message, 0) >= uint64(len(message)/wire.WordSize) {
		return nil, errBadParts
	}
	parts := make([][]byte, wire.Word(message, 0))
	rest := message[(1+len(parts))*wire.WordSize:]
	for i := range parts {
		n := wire.Word(message, 1+i)
		if n > uint64(len(rest)) {
			return nil, errBadParts
		}
		parts[i], rest = rest[:n:n], rest[n:]
	}
	if len(rest) > 0 {
		return nil, errBadParts
	}
	return parts, nil
}
