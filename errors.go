package yonder

import "github.com/yonder-hpc/yonder/internal/base/fault"

// Every error of this package wraps one of these, or the context's. Test for them with errors.Is.
var (
	// ErrInvalid is a bad argument or setting, an element type that holds pointers, or a machine on which Init cannot work.
	ErrInvalid = fault.ErrInvalid
	// ErrBounds is an access outside the remote part. Nothing was written.
	ErrBounds = fault.ErrBounds
	// ErrTruncated is a message longer than the buffer. It is consumed, the buffer holds its start, and Status.Count
	// has its length.
	ErrTruncated = fault.ErrTruncated
	// ErrMismatch is a collective whose members disagree on its kind, length, type, operator or root, or a message
	// that was received as another type.
	ErrMismatch = fault.ErrMismatch
	// ErrNoMemory is an allocation beyond what a machine or its control group has left.
	ErrNoMemory = fault.ErrNoMemory
	// ErrClosed is a job, group, array or request that is finished.
	ErrClosed = fault.ErrClosed
	// ErrRankFailed is a rank that has died or never joined. After Init, a *RankError names it.
	ErrRankFailed = fault.ErrRankFailed
	// ErrRankLeft is a rank that closed while this one still waited for it. A *RankError names it.
	ErrRankLeft = fault.ErrRankLeft
	// ErrRemote is an error or panic of the program's own that happened on another rank: in a handler or a service.
	ErrRemote = fault.ErrRemote
)

// A RankError names the rank whose death or departure ended a call. Get it with [errors.As].
type RankError struct {
	// Rank is the number in the call's group. Both are -1 if Shrink interrupted the call with nobody dead.
	Rank, WorldRank int
	// Err is ErrRankFailed or ErrRankLeft.
	Err error
}

func (e *RankError) Error() string { return (*fault.RankError)(e).Error() }

// Unwrap returns Err.
func (e *RankError) Unwrap() error { return e.Err }

func invalid(format string, args ...any) error { return fault.New(ErrInvalid, format, args...) }
