package observe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
)

// wireVersion changes with the layout below, and with the numbers of the kinds and shapes.
const wireVersion = 1

// maxTime keeps sums of times from overflowing. It is some years.
const maxTime = 1 << 57

var errMalformed = errors.New("the report is malformed")

// A codec visits a report's fields in their order on the wire, to write them or to read them.
type codec struct {
	data    []byte
	reading bool
	failed  bool
}

// number refuses to read a value outside least to most.
func number[T ~int | ~int64 | ~uint8 | ~uint64](c *codec, field *T, least, most int64) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*field))
		return
	}
	value, n := binary.Varint(c.data)
	if n <= 0 || value < least || value > most {
		c.failed = true
		return
	}
	*field, c.data = T(value), c.data[n:]
}

func (c *codec) time(field *time.Duration) { number(c, field, 0, maxTime) }
func (c *codec) count(field *int64)        { number(c, field, 0, math.MaxInt64) }

func (c *codec) flag(field *bool) {
	bit := 0
	if *field {
		bit = 1
	}
	number(c, &bit, 0, 1)
	*field = bit == 1
}

func (c *codec) text(field *string) {
	n := len(*field)
	switch number(c, &n, 0, math.MaxInt32); {
	case !c.reading:
		c.data = append(c.data, *field...)
	case n > len(c.data):
		c.failed = true
	default:
		*field, c.data = string(c.data[:n]), c.data[n:]
	}
}

func list[T any](c *codec, items *[]T, visit func(*T)) {
	n := len(*items)
	number(c, &n, 0, math.MaxInt32)
	for i := 0; i < n && !c.failed; i++ {
		if c.reading {
			*items = append(*items, *new(T))
		}
		visit(&(*items)[i])
	}
}

func (c *codec) counter(k *Counter) {
	number(c, &k.Kind, 0, int64(kinds)-1)
	c.text(&k.Transport)
	c.count(&k.Operations)
	c.count(&k.Bytes)
	number(c, &k.Waiting, 0, math.MaxInt64)
}

func (c *codec) event(e *Event) {
	number(c, &e.Shape, 0, int64(shapes)-1)
	number(c, &e.Kind, 0, int64(kinds)-1)
	c.time(&e.Begin)
	number(c, &e.End, int64(e.Begin), maxTime)
	number(c, &e.Peer, Nobody, math.MaxInt32)
	number(c, &e.Tag, math.MinInt64, math.MaxInt64)
	c.count(&e.Bytes)
	number(c, &e.Channel, math.MinInt64, math.MaxInt64)
	c.flag(&e.Meets)
	c.text(&e.Detail)
}

func (c *codec) report(r *Report) {
	number(c, &r.Rank, 0, math.MaxInt32)
	number(c, &r.Machine, 0, math.MaxInt32)
	number(c, &r.Start, 0, math.MaxInt64-maxTime)
	c.time(&r.Elapsed)
	c.time(&r.Waiting)
	list(c, &r.Counters, c.counter)
	c.flag(&r.Final)
	list(c, &r.Events, c.event)
	list(c, &r.Unfinished, c.event)
	c.count(&r.Dropped)
	c.time(&r.FullSince)
}

// Encode returns the report as it travels.
func (r *Report) Encode() []byte {
	c := codec{data: []byte{wireVersion}}
	c.report(r)
	return c.data
}

func decode(data []byte) (r Report, err error) {
	if len(data) == 0 {
		return r, errMalformed
	}
	if data[0] != wireVersion {
		return r, fmt.Errorf("the report has version %d, and this yonder reads version %d", data[0], wireVersion)
	}
	c := codec{data: data[1:], reading: true}
	if c.report(&r); c.failed || len(c.data) > 0 {
		return Report{}, errMalformed
	}
	return r, nil
}
