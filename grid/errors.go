package grid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/yonder-hpc/yonder"
)

// A causedError has its own text, and a cause for errors.Is.
type causedError struct {
	text  string
	cause error
}

func (e *causedError) Error() string { return e.text }
func (e *causedError) Unwrap() error { return e.cause }

func failure(cause error, format string, args ...any) error {
	return &causedError{fmt.Sprintf(format, args...), cause}
}

func invalid(format string, args ...any) error { return failure(yonder.ErrInvalid, format, args...) }

// causes are those that keep their identity on the way to another rank, as does a system call's error number.
var causes = []error{yonder.ErrInvalid, yonder.ErrMismatch, yonder.ErrNoMemory, yonder.ErrClosed}

// agree is collective, and fails on every member if mine is an error on any.
func agree(ctx context.Context, g *yonder.Group, mine error) error {
	var report []byte
	if mine != nil {
		errno, _ := errors.AsType[syscall.Errno](mine)
		cause := slices.IndexFunc(causes, func(c error) bool { return errors.Is(mine, c) })
		report = append([]byte{byte(cause), byte(errno)}, mine.Error()...)
	}
	reports, err := yonder.Allgatherv(ctx, g, report)
	if mine != nil || err != nil {
		return errors.Join(mine, err)
	}
	for rank, r := range reports {
		if len(r) < 2 {
			continue
		}
		var cause error = syscall.Errno(r[1])
		if int(r[0]) < len(causes) {
			cause = causes[r[0]]
		}
		return failure(cause, "on rank %d: %s", rank, r[2:])
	}
	return nil
}
