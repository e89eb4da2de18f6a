//go:build !linux

package memory

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A File cannot be made here: ranks share memory only on Linux.
type File struct{}

// Map fails.
func (*File) Map(_, _ uint64) ([]byte, error) { return nil, errors.ErrUnsupported }

func (*File) place(_, _ int) ([]byte, error) { return nil, errors.ErrUnsupported }

func (*File) discard(span) {}

// Close does nothing.
func (*File) Close() error { return nil }

func discard(pages []byte, _ bool) { _ = unix.Madvise(pages, unix.MADV_FREE) }

func prefault([]byte) {}

func populate(_, _ []byte) error { return nil }
