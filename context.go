package yonder

import (
	"context"
	"unsafe"
)

// methodsOf returns the first word of an interface, which is the same for all values of one type.
func methodsOf(ctx context.Context) uintptr { return *(*uintptr)(unsafe.Pointer(&ctx)) }

var backgroundMethods = methodsOf(context.Background())

// endless reports whether ctx is context.Background, as Main's is. Asking that for its error is a fifth of the cost of
// a one-word put.
func endless(ctx context.Context) bool { return methodsOf(ctx) == backgroundMethods }
