package gaspi

import (
	"errors"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// A Code is a kind of error, for errors.Is. Its value is that of GPI-2's gaspi_return_t.
type Code int

// The codes. An error with no other, such as a transfer to a dead rank, counts as ErrFailed and wraps the errors of
// package yonder.
const (
	ErrFailed Code = iota - 1
	Success
	ErrTimeout // no failure: the same call again goes on with the same operation
	ErrDescriptors
	ErrEnvironment
	ErrPort
	ErrConfig
	ErrNotInitialized
	ErrInitialized
	ErrNullPointer // a nil function, or a segment id that has never been used
	ErrSegmentSize // a size of 0, or a segment that is deleted or not registered
	ErrSegment
	ErrGroup
	ErrRank
	ErrQueue
	ErrLocalOffset
	ErrRemoteOffset
	ErrTransferSize
	ErrNotificationValue
	ErrNotificationID
	ErrCount
	ErrSize
	ErrManySegments
	ErrManyGroups
	ErrQueueFull // nothing was posted
	ErrUnaligned
	ErrActiveCollective
	ErrDevice
	ErrControl
	ErrMemory
)

var codeTexts = map[Code]string{
	ErrFailed:            "operation failed",
	Success:              "success",
	ErrTimeout:           "timed out",
	ErrDescriptors:       "out of file descriptors",
	ErrEnvironment:       "the launcher's variables are missing",
	ErrPort:              "control port unusable",
	ErrConfig:            "invalid configuration",
	ErrNotInitialized:    "GASPI is not initialized",
	ErrInitialized:       "GASPI is already initialized",
	ErrNullPointer:       "null pointer or unknown segment",
	ErrSegmentSize:       "segment is empty or absent",
	ErrSegment:           "invalid segment id",
	ErrGroup:             "invalid group",
	ErrRank:              "invalid rank",
	ErrQueue:             "invalid queue",
	ErrLocalOffset:       "invalid local offset",
	ErrRemoteOffset:      "invalid remote offset",
	ErrTransferSize:      "invalid transfer size",
	ErrNotificationValue: "a notification cannot have the value 0",
	ErrNotificationID:    "invalid notification id",
	ErrCount:             "invalid number of elements",
	ErrSize:              "invalid size",
	ErrManySegments:      "too many segments",
	ErrManyGroups:        "too many groups",
	ErrQueueFull:         "the queue is full",
	ErrUnaligned:         "unaligned offset",
	ErrActiveCollective:  "another collective is unfinished",
	ErrDevice:            "transport failure",
	ErrControl:           "control channel failure",
	ErrMemory:            "not enough memory",
}

// Error (gaspi_error_str, gaspi_print_error) words the code.
func (c Code) Error() string {
	if text, known := codeTexts[c]; known {
		return text
	}
	return "unknown return code"
}

// CodeOf returns what GPI-2 would have returned in place of err.
func CodeOf(err error) Code {
	if err == nil {
		return Success
	}
	if c, ok := errors.AsType[Code](err); ok {
		return c
	}
	return ErrFailed
}

func (c Code) errorf(format string, args ...any) error { return fault.New(c, format, args...) }

// wrap gives a code to an error of the engine's, which stays visible to errors.Is. The code adds no text.
func (c Code) wrap(cause error) error { return fmt.Errorf("%.0w%w", c, cause) }

// in names the operation that err ended. It leaves nil and the two codes that programs loop on as they are.
func in(operation string, err error) error {
	if err == nil {
		return nil
	}
	return name(operation, err)
}

// name is apart so that in is inlined.
func name(operation string, err error) error {
	switch CodeOf(err) {
	case ErrTimeout, ErrQueueFull:
		return err
	case ErrFailed:
		if errors.Is(err, fault.ErrNoMemory) {
			err = ErrMemory.wrap(err)
		} else {
			err = ErrFailed.wrap(err)
		}
	}
	return fmt.Errorf("%s: %w", operation, err)
}
