//go:build !linux

package memory

import "errors"

// A File cannot be made here: ranks share memory only on Linux.
type File struct{}

// Map fails.
func (*File) Map(_, _ uint64) ([]byte, error) { return nil, errors.ErrUnsupported }

// Extend fails.
func (*File) Extend(uint64, int) ([]byte, error) { return nil, errors.ErrUnsupported }

// Discard does nothing.
func (*File) Discard(uint64, int) {}

// Close does nothing.
func (*File) Close() error { return nil }

func prefault([]byte, bool) error { return nil }
