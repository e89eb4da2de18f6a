package engine

import "github.com/yonder-hpc/yonder/internal/base/fault"

// A list of buffers travels as one message: their number, each one's length, and then their bytes.

// JoinParts copies a list of buffers into a message.
func JoinParts(parts [][]byte) []byte {
	size := (1 + len(parts)) * wordSize
	for _, part := range parts {
		size += len(part)
	}
	message := appendWords(make([]byte, 0, size), uint64(len(parts)))
	for _, part := range parts {
		message = appendWords(message, uint64(len(part)))
	}
	for _, part := range parts {
		message = append(message, part...)
	}
	return message
}

var errBadParts = fault.New(fault.ErrInvalid, "the lengths in a list of buffers do not add up to its size")

// SplitParts returns the buffers in a message that JoinParts made, without copying them.
func SplitParts(message []byte) ([][]byte, error) {
	if len(message) < wordSize || word(message, 0) >= uint64(len(message)/wordSize) {
		return nil, errBadParts
	}
	parts := make([][]byte, word(message, 0))
	rest := message[(1+len(parts))*wordSize:]
	for i := range parts {
		n := word(message, 1+i)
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
