// Package dtype checks the types that travel between ranks, and names them so that ranks can compare them.
package dtype

import (
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// SizeOf returns the bytes in a T.
func SizeOf[T any]() int {
	var t T
	return int(unsafe.Sizeof(t))
}

// checked remembers the types that have passed ElementOf, since asking package reflect takes as long as sending a
// message. An entry is the low bits of the type's identity, which tell apart all addresses in one program's image, above
// its Element.
var checked [256]atomic.Uint64

// identity is the address of a type's descriptor, which is the first word of an interface that holds one.
func identity(pointer any) uint64 { return uint64(*(*uintptr)(unsafe.Pointer(&pointer))) }

// Known returns T's element if T has been checked, or zero. It takes a nil *T, since each generic call on the way to a
// type's descriptor is one more load.
func Known(pointer any) Element {
	id := identity(pointer)
	if entry := checked[uint8(id>>5)].Load(); entry>>Bits == id&(1<<(64-Bits)-1) {
		return Element(entry & (1<<Bits - 1))
	}
	return 0
}

// ElementOf checks that values of T mean the same in another process.
func ElementOf[T any](operation string) (Element, error) {
	if element := Known((*T)(nil)); element != 0 {
		return element, nil
	}
	return checkType(operation, reflect.TypeFor[T](), identity((*T)(nil)))
}

// NumberOf returns zero if T is not a number.
func NumberOf[T any]() kernel.Type {
	element, _ := ElementOf[T]("")
	return element.Number()
}

func checkType(operation string, t reflect.Type, id uint64) (Element, error) {
	switch {
	case HoldsPointers(t):
		return 0, fault.New(fault.ErrInvalid, "%s: %v holds pointers, which mean nothing to another rank", operation, t)
	case t.Size() == 0:
		return 0, fault.New(fault.ErrInvalid, "%s: %v has no size, so its elements cannot be counted", operation, t)
	}
	element := Of(t)
	checked[uint8(id>>5)].Store(id<<Bits | uint64(element))
	return element, nil
}

// HoldsPointers reports whether values of t mean nothing to another process.
func HoldsPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && HoldsPointers(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if HoldsPointers(t.Field(i).Type) {
				return true
			}
		}
		return false
	}
	return t.Kind() > reflect.Complex128
}
