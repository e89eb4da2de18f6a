package value

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// Bytes views a value of a plain type.
func Bytes[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Append adds a value to b, or returns b as it was with an error. t is T's.
func Append[T any](t *Type, b []byte, v *T) ([]byte, error) {
	if t.Plain {
		return append(b, Bytes(v)...), nil
	}
	return t.append(b, reflect.ValueOf(v).Elem())
}

func (t *Type) append(b []byte, v reflect.Value) ([]byte, error) {
	if t.Err != nil {
		return b, t.Err
	}
	e := encoder{out: b}
	e.value(t.plan, v)
	for n, ok := e.next(); ok; n, ok = e.next() {
		e.elements(n.plan, n.value, n.length)
	}
	switch {
	case e.err != nil:
		return b, fault.New(fault.ErrInvalid, "this %s cannot travel between ranks: %v", t.Name, e.err)
	case e.cyclic():
		return b, fault.New(fault.ErrInvalid, "this %s cannot travel between ranks: it has a cycle", t.Name)
	}
	return e.out, nil
}

type encoder struct {
	graph
	out  []byte
	seen map[identity]int
	err  error
}

type identity struct {
	plan   *plan
	start  unsafe.Pointer
	length int
}

func (e *encoder) number(n int) { e.out = binary.AppendUvarint(e.out, uint64(n)) }

// value takes a v that is addressable.
func (e *encoder) value(p *plan, v reflect.Value) {
	switch p.form {
	case plain:
		e.out = append(e.out, bytesOf(v)...)
	case text:
		e.number(v.Len())
		e.out = append(e.out, v.String()...)
	case marshalled:
		data, err := v.Addr().Interface().(marshaller).MarshalBinary()
		if err != nil {
			e.err = fmt.Errorf("marshal %v: %w", p.Type, err)
		}
		e.number(len(data))
		e.out = append(e.out, data...)
	case structure:
		for i, part := range p.parts {
			e.value(part, v.Field(i))
		}
	case array:
		e.elements(p, v, v.Len())
	default:
		e.reference(p, v)
	}
}

func (e *encoder) reference(p *plan, v reflect.Value) {
	if v.IsNil() {
		e.number(0)
		return
	}
	n := 1
	if p.form != pointer {
		n = v.Len()
	}
	if !p.node || n == 0 {
		e.number(2*n + 1)
		e.elements(p, v, n)
		return
	}
	id := identity{p, v.UnsafePointer(), n}
	if i, again := e.seen[id]; again {
		e.number(2*i + 2)
		e.link(i)
		return
	}
	if e.seen == nil {
		e.seen = map[identity]int{}
	}
	e.seen[id] = len(e.nodes)
	e.number(2*n + 1)
	e.add(node{plan: p, value: reflect.ValueOf(v.Interface()), length: n}) // a copy, since v may be reused for a map's next entry
}

func (e *encoder) elements(p *plan, v reflect.Value, n int) {
	switch first := p.parts[0]; {
	case n == 0:
	case p.form == pointer:
		e.value(first, v.Elem())
	case p.form == mapping:
		key, elem := reflect.New(first.Type).Elem(), reflect.New(p.parts[1].Type).Elem()
		for entries := v.MapRange(); entries.Next(); {
			key.SetIterKey(entries)
			elem.SetIterValue(entries)
			e.value(first, key)
			e.value(p.parts[1], elem)
		}
	case first.form == plain:
		e.out = append(e.out, bytesOfSlice(v, first)...)
	default:
		for i := range n {
			e.value(first, v.Index(i))
		}
	}
}

func bytesOf(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v.UnsafeAddr())), v.Type().Size())
}

func bytesOfSlice(v reflect.Value, elem *plan) []byte {
	return unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(elem.Size()))
}
