package am

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/value"
)

// A Mailbox carries items in batches. A batch is the items' bytes, one after another.
type Mailbox[T any] struct {
	// direct is the box's batches if an item is its bytes, and otherwise nil.
	direct [][]byte
	box

	typ     *value.Type
	handler func(from int, items []T) error
	item    T // the one that is held, or that is being encoded
	encoded []byte
	items   []T
}

// A box is a Mailbox without its type.
type box struct {
	office *office
	id     uint64
	// batches has the one that is being filled for each rank. It is nil wherever a Push needs to do more than that.
	batches [][]byte
	deliver func(from int, batch []byte) error
	freed   bool
	// held is the last item that went directly, and heldPlace where it belongs: in a batch, or else where it is.
	held      []byte
	heldPlace unsafe.Pointer
}

// Open is collective, and makes m a mailbox.
func (m *Mailbox[T]) Open(ctx context.Context, g *Group, handler func(from int, items []T) error) error {
	m.typ, m.handler, m.deliver = value.TypeOf[T](), handler, m.decode
	if err := g.agree(ctx, engine.ForMailbox, "NewMailbox", handler != nil, m.typ); err != nil {
		return fmt.Errorf("NewMailbox: %w", err)
	}
	if g.office == nil || g.office.closed != nil {
		g.openOffice()
	}
	g.office.add(&m.box)
	if m.typ.Plain && unsafe.Sizeof(m.item) > 0 {
		m.direct, m.held, m.heldPlace = m.batches, value.Bytes(&m.item), unsafe.Pointer(&m.item)
		m.deliver = func(from int, batch []byte) error { return handler(from, slices.Clip(kernel.Slice[T](batch))) }
	}
	return nil
}

// Push adds an item to a rank's batch.
//
// It stores a short item only at the next call. Where speculative store bypass is off, as on many cloud machines, every load
// waits for the addresses of earlier stores, and this item's address takes the caller's own loads and two more to find.
func (m *Mailbox[T]) Push(ctx context.Context, to int, item T) error {
	if engine.Ended(ctx) {
		return m.pushSlowly(ctx, to, item)
	}
	if uint(to) >= uint(len(m.direct)) {
		return m.pushSlowly(ctx, to, item)
	}
	batch, size := &m.direct[to], int(unsafe.Sizeof(item))
	n := len(*batch)
	if uint(n+size) > uint(cap(*batch)) {
		return m.pushSlowly(ctx, to, item)
	}
	place := unsafe.Add(unsafe.Pointer(unsafe.SliceData(*batch)), n)
	if *batch = (*batch)[:n+size]; size > maxHeld {
		*(*T)(place) = item
		return nil
	}
	*(*T)(m.heldPlace) = m.item
	m.heldPlace, m.item = place, item
	return nil
}

const maxHeld = 16

// storeHeld completes the batch that has a gap for the last item.
func (b *box) storeHeld() {
	copy(unsafe.Slice((*byte)(b.heldPlace), len(b.held)), b.held)
	b.heldPlace = unsafe.Pointer(unsafe.SliceData(b.held))
}

func (m *Mailbox[T]) pushSlowly(ctx context.Context, to int, item T) (err error) {
	switch err = m.admit(ctx, to); {
	case err != nil:
	case m.direct != nil:
		err = m.push(ctx, to, value.Bytes(&item))
	case m.typ.Plain:
		err = m.push(ctx, to, []byte{0}) // so that items without a size can be counted
	default:
		m.item = item
		encoded, encodeErr := value.Append(m.typ, m.encoded, &m.item)
		if m.item, m.encoded, err = *new(T), keep(encoded), encodeErr; err == nil {
			err = m.push(ctx, to, encoded)
		}
	}
	if err != nil {
		return fmt.Errorf("push to rank %d: %w", to, err)
	}
	return nil
}

func (m *Mailbox[T]) decode(from int, batch []byte) (err error) {
	if m.typ.Plain {
		return m.handler(from, make([]T, len(batch)))
	}
	for len(batch) > 0 && err == nil {
		m.items = append(m.items, *new(T))
		batch, err = value.DecodeFirst(m.typ, batch, &m.items[len(m.items)-1])
	}
	if err == nil {
		err = m.handler(from, slices.Clip(m.items))
	}
	clear(m.items)
	m.items = m.items[:0]
	return err
}

// admit says why an item cannot be taken. If an earlier Push left off waiting for room, this one waits first.
func (b *box) admit(ctx context.Context, to int) error {
	o := b.office
	switch {
	case b.freed:
		return fmt.Errorf("the mailbox is %w", fault.ErrClosed)
	case uint(to) >= uint(len(b.batches)):
		return fault.New(fault.ErrInvalid, "the group has ranks 0 to %d", len(b.batches)-1)
	case o.closed != nil || o.failure != nil:
		return cmp.Or(o.closed, o.failure)
	case engine.Ended(ctx):
		return ctx.Err()
	case o.congested && !o.handling:
		return o.makeRoom(ctx)
	}
	return nil
}

// push takes the item before it runs any handler, so that what those push goes after it.
func (b *box) push(ctx context.Context, to int, item []byte) error {
	o, batch := b.office, b.batches[to]
	switch size := len(batch) + len(item); {
	case batch == nil:
		if err := o.beginBatch(b, to); err != nil {
			return err
		}
		b.batches[to] = append(o.firstBuffer(len(item)), item...)
	case size <= cap(batch):
		b.batches[to] = append(batch, item...)
		return nil
	case size <= o.batchSize:
		b.storeHeld()
		b.batches[to] = append(append(o.buffer(size), batch...), item...)
		return nil
	default:
		o.post(b, to, batch)
		b.batches[to] = append(o.buffer(len(item)), item...)
	}
	oversize := len(item) > o.batchSize
	if oversize {
		o.post(b, to, b.batches[to])
		b.batches[to] = o.buffer(0)
	}
	if batch == nil && !oversize || o.handling {
		return nil
	}
	err := o.makeRoom(ctx)
	if err != nil && o.closed == nil && o.failure == nil {
		// The item is on its way, so it is for the next Push to fail with ctx.
		o.flush()
		o.congested, err = true, nil
	}
	return err
}

// Free sends what has been pushed, and waits for nobody.
func (b *box) Free() {
	if o := b.office; !b.freed {
		o.flush()
		b.freed = true
		delete(o.boxes, b.id)
	}
}
