// Package fault holds the errors that every layer and face shares.
package fault

import (
	"errors"
	"fmt"
	"reflect"
)

// The kinds of error. Package yonder documents them.
var (
	ErrInvalid    = errors.New("invalid argument")
	ErrBounds     = errors.New("out of bounds")
	ErrTruncated  = errors.New("message truncated")
	ErrMismatch   = errors.New("mismatch")
	ErrNoMemory   = errors.New("not enough memory")
	ErrClosed     = errors.New("closed")
	ErrRankFailed = errors.New("rank failed")
	ErrRankLeft   = errors.New("rank left")
	ErrRemote     = errors.New("remote failure")
)

// RankError names the rank whose death or departure ended a call. It unwraps to ErrRankFailed or ErrRankLeft.
type RankError struct {
	Rank, WorldRank int
	Err             error
}

func (e *RankError) Error() string {
	if e.WorldRank < 0 {
		return "interrupted by Shrink"
	}
	name := fmt.Sprintf("rank %d", e.Rank)
	if e.Rank != e.WorldRank {
		name += fmt.Sprintf(" (world rank %d)", e.WorldRank)
	}
	if errors.Is(e.Err, ErrRankLeft) {
		return name + " has left the job"
	}
	return name + " has failed"
}

func (e *RankError) Unwrap() error { return e.Err }

// As lets errors.As find the public RankError, which has the same fields but cannot be imported from here.
func (e *RankError) As(target any) bool {
	v, to := reflect.ValueOf(e), reflect.ValueOf(target).Elem()
	if !v.CanConvert(to.Type()) {
		return false
	}
	to.Set(v.Convert(to.Type()))
	return true
}

// New returns an error of the given kind whose text is the message alone.
func New(kind error, format string, args ...any) error {
	return &described{kind, fmt.Sprintf(format, args...)}
}

// Otherwise gives an error the kind, unless it is nil or has one already. Its text stays.
func Otherwise(kind, err error) error {
	if _, has := errors.AsType[*described](err); err == nil || has {
		return err
	}
	return New(errors.Join(kind, err), "%v", err)
}

type described struct {
	kind error
	text string
}

func (e *described) Error() string { return e.text }
func (e *described) Unwrap() error { return e.kind }
