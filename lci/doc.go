// Package lci is the Lightweight Communication Interface, version 2, over a [yonder.Job]: sends, active messages, puts
// and gets that many goroutines post at once, and that report to the completion object of the caller's choice.
//
// A post answers in one of three ways. If its [Status] is done, that is the result. If it is posted, the completion
// object gets the result exactly once. If it is retry, nothing happened: make progress and post again. Completions and
// arriving messages are delivered only inside [Device.Progress] and the calls that wait on that device.
//
// Optional arguments come in a struct, whose pointer may be nil and whose zero values are LCI's defaults. Errors wrap
// those of package yonder, or the context's. Any number of goroutines may call at once, but ranks must make and free
// devices and endpoints, number remote completions and start each device's collectives in one order.
package lci

import (
	"fmt"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// Plain is the types that Bytes and Slice convert.
type Plain interface{ yonder.Number | RMR }

// Bytes views s as a buffer, without copying it.
func Bytes[T Plain](s []T) []byte { return kernel.Bytes(s) }

// Slice views a buffer as the whole elements that fit in it, without copying it.
func Slice[T Plain](buffer []byte) []T { return kernel.Slice[T](buffer) }

func invalid(format string, args ...any) error { return fault.New(fault.ErrInvalid, format, args...) }

func freed(what string) error { return fmt.Errorf("the %s is %w", what, fault.ErrClosed) }

// given returns what p points to, or the zero value for nil.
func given[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
