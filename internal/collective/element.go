package collective

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/fault"
	"github.com/yonder-hpc/yonder/internal/kernel"
)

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

// NumberOf returns zero if T is not a number.
func NumberOf[T any]() kernel.Type { return numberTypes[reflect.TypeFor[T]().Kind()%32] }

// ElementOf checks that values of T mean the same in another process.
func ElementOf[T any](operation string) (engine.Element, error) {
	if t := NumberOf[T](); t != 0 {
		return engine.Number(t), nil
	}
	return otherElement(operation, reflect.TypeFor[T]())
}

var plainTypes sync.Map // of reflect.Type

func otherElement(operation string, t reflect.Type) (engine.Element, error) {
	if _, known := plainTypes.Load(t); !known {
		switch {
		case holdsPointers(t):
			return 0, fault.New(fault.ErrInvalid, "%s: %v holds pointers, which mean nothing to another rank", operation, t)
		case t.Size() == 0:
			return 0, fault.New(fault.ErrInvalid, "%s: %v has no size, so its elements cannot be counted", operation, t)
		}
		plainTypes.Store(t, nil)
	}
	return engine.Opaque(int(t.Size())), nil
}

func holdsPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && holdsPointers(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsPointers(field.Type) {
				return true
			}
		}
		return false
	}
	return t.Kind() > reflect.Complex128
}
