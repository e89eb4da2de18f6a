// Package dtype checks the types that travel between ranks, and names them so that ranks can compare them.
package dtype

import (
	"cmp"
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// An Element is a type as far as ranks can compare them: a kind of number, or else a size.
type Element uint32

// Bits is how many bits of an Element are used.
const Bits = 28

const firstOpaque = 16

// Number is the Element of a numeric type.
func Number(t kernel.Type) Element { return Element(t) }

// Opaque is the Element of any other type.
func Opaque(size int) Element { return Element(firstOpaque + size%(1<<16-firstOpaque)) }

// Number returns the numeric type that e is, or zero.
func (e Element) Number() kernel.Type {
	if e >= firstOpaque {
		return 0
	}
	return kernel.Type(e)
}

func (e Element) String() string {
	if e >= firstOpaque {
		return fmt.Sprintf("elements of %d bytes", e-firstOpaque)
	}
	return kernel.Type(e).String()
}

// SizeOf returns the bytes in a T.
func SizeOf[T any]() int {
	var t T
	return int(unsafe.Sizeof(t))
}

var numberTypes = [32]kernel.Type{
	reflect.Int8: kernel.Int8, reflect.Uint8: kernel.Uint8, reflect.Int16: kernel.Int16, reflect.Uint16: kernel.Uint16,
	reflect.Int32: kernel.Int32, reflect.Uint32: kernel.Uint32, reflect.Int64: kernel.Int64, reflect.Uint64: kernel.Uint64,
	reflect.Int: kernel.Int64, reflect.Uint: kernel.Uint64, reflect.Float32: kernel.Float32, reflect.Float64: kernel.Float64,
	reflect.Complex64: kernel.Complex64, reflect.Complex128: kernel.Complex128,
}

// The table above takes int for 64 bits, as offsets past 4 GiB do.
const _ = uint(unsafe.Sizeof(int(0)) - 8)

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
	case holdsPointers(t):
		return 0, fault.New(fault.ErrInvalid, "%s: %v holds pointers, which mean nothing to another rank", operation, t)
	case t.Size() == 0:
		return 0, fault.New(fault.ErrInvalid, "%s: %v has no size, so its elements cannot be counted", operation, t)
	}
	element := cmp.Or(Number(numberTypes[t.Kind()]), Opaque(int(t.Size())))
	checked[uint8(id>>5)].Store(id<<Bits | uint64(element))
	return element, nil
}

func holdsPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && holdsPointers(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if holdsPointers(t.Field(i).Type) {
				return true
			}
		}
		return false
	}
	return t.Kind() > reflect.Complex128
}
