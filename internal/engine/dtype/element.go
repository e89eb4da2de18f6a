package dtype

import (
	"fmt"
	"hash/fnv"
	"reflect"
	"strings"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// An Element names a type by its layout: the kinds and offsets of the numbers in it, whatever they are called.
// Its low four bits give the form of the rest.
type Element uint32

// Bits is how many bits of an Element are used.
const Bits = 28

const (
	// Up to boolean, the type holds only that kernel.Type, and the rest is how many, less one.
	boolean = Element(kernel.Complex128) + 1
	listed  = 14 // the rest is the kinds of up to maxListed fields, each at its natural offset
	hashed  = 15 // the rest is a hash

	formBits  = 4
	form      = 1<<formBits - 1
	maxListed = Bits/formBits - 1
)

var kinds = [...]Element{
	reflect.Bool: boolean, reflect.Int8: Number(kernel.Int8), reflect.Uint8: Number(kernel.Uint8),
	reflect.Int16: Number(kernel.Int16), reflect.Uint16: Number(kernel.Uint16),
	reflect.Int32: Number(kernel.Int32), reflect.Uint32: Number(kernel.Uint32),
	reflect.Int64: Number(kernel.Int64), reflect.Uint64: Number(kernel.Uint64),
	reflect.Int: Number(kernel.Int64), reflect.Uint: Number(kernel.Uint64), reflect.Uintptr: Number(kernel.Uint64),
	reflect.Float32: Number(kernel.Float32), reflect.Float64: Number(kernel.Float64),
	reflect.Complex64: Number(kernel.Complex64), reflect.Complex128: Number(kernel.Complex128),
}

// The table above takes int for 64 bits, as offsets past 4 GiB do.
const _ = uint(unsafe.Sizeof(int(0)) - 8)

// Number is the Element of a numeric type.
func Number(t kernel.Type) Element { return Element(t) }

// Opaque is the Element of so many bytes.
func Opaque(size int) Element { return pack(Number(kernel.Uint8), uint32(size-1)) }

// Encoded is the Element of a message that holds one encoded value, of a type with pointers.
func Encoded(kind reflect.Kind) Element { return pack(0, uint32(kind)) }

// IsEncoded reports whether e came from Encoded.
func (e Element) IsEncoded() bool { return e != 0 && e&form == 0 }

func pack(form Element, rest uint32) Element { return form | Element(rest)<<formBits%(1<<Bits) }

// Number returns the numeric type that e is, or zero.
func (e Element) Number() kernel.Type {
	if e >= boolean {
		return 0
	}
	return kernel.Type(e)
}

// InMessage is what the two ends of a message compare. That is a run of elements, so a type that holds one kind of
// number counts as that number. Bytes give zero, which matches anything.
func (e Element) InMessage() Element {
	switch kind := e & form; {
	case kind == Element(kernel.Uint8):
		return 0
	case kind <= boolean:
		return kind
	}
	return e
}

// A run is numbers of one kind that follow each other without a gap.
type run struct {
	kind         Element
	offset, size uintptr
	count, align uintptr
}

// Of returns the Element of a type without pointers. One of no size has zero.
func Of(t reflect.Type) Element {
	runs := appendRuns(nil, t, 0)
	if len(runs) == 0 {
		return 0
	}
	if r := runs[0]; len(runs) == 1 && r.count*r.size == t.Size() {
		return pack(r.kind, uint32(r.count-1))
	}
	var fields Element
	var n, end uintptr
	hash, natural := fnv.New32a(), true
	for _, r := range runs {
		_, _ = fmt.Fprintln(hash, uint32(r.kind), r.offset, r.count, t.Size()) // A hash takes any write.
		natural = natural && r.offset-end < r.align && r.count <= maxListed-n
		for end = r.offset + r.count*r.size; natural && r.count > 0; r.count, n = r.count-1, n+1 {
			fields |= r.kind << (formBits * n)
		}
	}
	if natural && t.Size()-end < uintptr(t.Align()) {
		return pack(listed, uint32(fields))
	}
	return pack(hashed, hash.Sum32()>>(32-Bits+formBits))
}

func appendRuns(runs []run, t reflect.Type, offset uintptr) []run {
	switch {
	case t.Size() == 0:
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			runs = appendRuns(runs, t.Field(i).Type, offset+t.Field(i).Offset)
		}
	case t.Kind() == reflect.Array:
		for i := range uintptr(t.Len()) {
			runs = appendRuns(runs, t.Elem(), offset+i*t.Elem().Size())
		}
	default:
		if last := len(runs) - 1; last >= 0 && runs[last].kind == kinds[t.Kind()] && runs[last].offset+runs[last].count*t.Size() == offset {
			runs[last].count++
		} else {
			runs = append(runs, run{kinds[t.Kind()], offset, t.Size(), 1, uintptr(t.Align())})
		}
	}
	return runs
}

func (e Element) String() string {
	switch kind, rest := e&form, uint32(e>>formBits); {
	case e.IsEncoded():
		return fmt.Sprintf("one %v value", reflect.Kind(rest))
	case kind == hashed:
		return fmt.Sprintf("struct with the layout %06x", rest)
	case kind == listed:
		var fields []string
		for ; rest != 0; rest >>= formBits {
			fields = append(fields, min(Element(rest)&form, boolean).String())
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	case rest > 0:
		return fmt.Sprintf("[%d]%v", rest+1, kind)
	case kind == boolean:
		return "bool"
	}
	return kernel.Type(e).String()
}
