// Package face lets the other APIs reach behind package yonder's types, each of which is a struct around one of
// package join's.
package face

import (
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join"
)

// These fail to compile once a wrapper gains a field.
var (
	_ [unsafe.Sizeof(yonder.Job{})]byte    = [unsafe.Sizeof(join.Job{})]byte{}
	_ [unsafe.Sizeof(yonder.Option{})]byte = [unsafe.Sizeof(join.Option{})]byte{}
)

// Core returns what a job wraps.
func Core(job *yonder.Job) *join.Job { return (*join.Job)(unsafe.Pointer(job)) }

// Job is the inverse of Core.
func Job(core *join.Job) *yonder.Job { return (*yonder.Job)(unsafe.Pointer(core)) }

// Option makes an option that package yonder does not offer.
func Option(apply func(*join.Settings)) yonder.Option {
	o := join.NewOption(apply)
	return *(*yonder.Option)(unsafe.Pointer(&o))
}

// Settings returns what options ask for.
func Settings(opts []yonder.Option) (s join.Settings) {
	for i := range opts {
		(*join.Option)(unsafe.Pointer(&opts[i])).Apply(&s)
	}
	return s
}
