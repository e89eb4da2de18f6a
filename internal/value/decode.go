package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// Decode sets v to the value that is all of b, or else to zero. It keeps no reference to b. t is T's.
func Decode[T any](t *Type, b []byte, v *T) error {
	rest, err := DecodeFirst(t, b, v)
	if len(rest) > 0 {
		*v, err = *new(T), t.undecodable(fmt.Errorf("%d bytes are left over", len(rest)))
	}
	return err
}

// DecodeFirst is Decode for the value that b begins with, and returns what follows it.
func DecodeFirst[T any](t *Type, b []byte, v *T) (rest []byte, err error) {
	if into := Bytes(v); t.Plain && len(b) >= len(into) {
		return b[copy(into, b):], nil
	}
	return t.decode(b, reflect.ValueOf(v).Elem())
}

func (t *Type) decode(b []byte, v reflect.Value) ([]byte, error) {
	if v.SetZero(); t.Err != nil {
		return nil, t.Err
	}
	d := decoder{in: b, spare: len(b)}
	if d.spend(1, t.plan.least()) {
		d.value(t.plan, v)
	}
	for n, ok := d.next(); ok && d.err == nil; n, ok = d.next() {
		d.elements(n.plan, n.value, n.length)
	}
	if d.err == nil && d.cyclic() {
		d.err = errors.New("they describe a cycle")
	}
	if d.err != nil {
		v.SetZero()
		return nil, t.undecodable(d.err)
	}
	return d.in, nil
}

func (t *Type) undecodable(cause error) error {
	return fault.New(fault.ErrMismatch, "the bytes that came do not make a %s: %v", t.Name, cause)
}

// A decoder's time and memory are in proportion to its input, whatever that claims: before anything is made, the fewest
// bytes that could fill it are taken from spare.
type decoder struct {
	graph
	in    []byte
	spare int
	err   error
}

var errShort = errors.New("they end too soon")

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) spend(count uint64, each int) bool {
	if each > 0 && count > uint64(d.spare/each) {
		d.fail(errShort)
	}
	d.spare -= int(count) * each
	return d.err == nil
}

func (d *decoder) take(n int) []byte {
	if n > len(d.in) {
		d.fail(errShort)
		return nil
	}
	taken := d.in[:n:n]
	d.in = d.in[n:]
	return taken
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.in)
	if size <= 0 {
		d.fail(errShort)
		return 0
	}
	d.in = d.in[size:]
	return n
}

func (d *decoder) counted() []byte {
	if n := d.number(); d.spend(n, 1) {
		return d.take(int(n))
	}
	return nil
}

// value takes a v that is addressable and zero.
func (d *decoder) value(p *plan, v reflect.Value) {
	switch p.form {
	case plain:
		copy(bytesOf(v), d.take(int(p.Size())))
	case text:
		v.SetString(string(d.counted()))
	case marshalled:
		// A copy, since many an unmarshaller keeps its argument.
		if data := append([]byte{}, d.counted()...); d.err == nil {
			if err := v.Addr().Interface().(marshaller).UnmarshalBinary(data); err != nil {
				d.fail(fmt.Errorf("unmarshal %v: %w", p.Type, err))
			}
		}
	case structure:
		for i, part := range p.parts {
			d.value(part, v.Field(i))
		}
	case array:
		d.elements(p, v, v.Len())
	default:
		d.reference(p, v)
	}
}

func (d *decoder) reference(p *plan, v reflect.Value) {
	code := d.number()
	count, each := code/2, p.leastOfParts()
	switch {
	case code == 0:
		return
	case code%2 == 0 && count <= uint64(len(d.nodes)) && d.nodes[count-1].plan == p:
		v.Set(d.nodes[count-1].value)
		d.link(int(count - 1))
		return
	case code%2 == 0, p.form == pointer && count != 1, p.form == mapping && each == 0 && count > 1:
		d.fail(fmt.Errorf("%d stands for no %v", code, p.Type))
	}
	if !d.spend(count, each) {
		return
	}
	n, made := int(count), v
	switch {
	case p.form == pointer:
		made = reflect.New(p.Elem())
	case p.form == mapping:
		made = reflect.MakeMapWithSize(p.Type, n)
	case p.node || n == 0:
		made = reflect.MakeSlice(p.Type, n, n)
	default: // one allocation fewer
		v.Grow(n)
		v.SetLen(n)
	}
	if v.Set(made); p.node && n > 0 {
		d.add(node{plan: p, value: made, length: n})
	} else {
		d.elements(p, made, n)
	}
}

func (d *decoder) elements(p *plan, v reflect.Value, n int) {
	switch first := p.parts[0]; {
	case n == 0:
	case p.form == pointer:
		d.value(first, v.Elem())
	case p.form == mapping:
		key, elem := reflect.New(first.Type).Elem(), reflect.New(p.parts[1].Type).Elem()
		for i := 0; i < n && d.err == nil; i++ {
			d.value(first, key)
			d.value(p.parts[1], elem)
			v.SetMapIndex(key, elem)
			key.SetZero()
			elem.SetZero()
		}
		if v.Len() != n {
			d.fail(fmt.Errorf("two keys of a %v arrive as one", p.Type))
		}
	case first.form == plain:
		into := bytesOfSlice(v, first)
		copy(into, d.take(len(into)))
	default:
		for i := 0; i < n && d.err == nil; i++ {
			d.value(first, v.Index(i))
		}
	}
}
