package engine

import (
	"context"
	"unsafe"
)

// methodsOf returns the first word of an interface, which is the same for all values of one type.
func methodsOf(ctx context.Context) uintptr { return *(*uintptr)(unsafe.Pointer(&ctx)) }

var backgroundMethods = methodsOf(context.Background())

// Ended reports whether ctx has. It does not ask context.Background, which Main's is: that is a fifth of the cost of a
// one-word put.
func Ended(ctx context.Context) bool { return methodsOf(ctx) != backgroundMethods && ctx.Err() != nil }
