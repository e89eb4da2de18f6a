package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An access is one rank's use of a region that nobody else writes, with a model of what that must hold. The region has
// 64-bit integers, then as many floats. It stops at the first error, after which the model is no guide.
type access struct {
	*player
	remote *engine.Remote
	target int // in the world
	model  []byte
}

func (p *player) accessSize(r *rand.Rand) int {
	return 64 + r.IntN(pick(r, 64, 6000, 200000/len(p.ranks)))&^63
}

func (p *player) exercise(remote *engine.Remote, member int) error {
	a := access{p, remote, p.group.Members()[member], make([]byte, remote.Size())}
	a.refusals()
	for range 1 + p.random.IntN(8) {
		if err := pick(p.random, a.copies, a.copies, a.words, a.strided, a.accumulate, a.indexed, a.flushes)(); err != nil {
			return err
		}
	}
	return a.read(0, len(a.model))
}

func (a *access) refusals() {
	size, word := len(a.model), make([]byte, 8)
	_, atomic := a.remote.Atomic(engine.Add64, size, 1, 0, 0)
	for i, r := range []engine.Request{
		a.remote.Put(size-7, word, 0), a.remote.Get(-1, word, 0), atomic, a.remote.PutStrided(size, word, kernel.Shape{Block: 8}, 0),
		a.remote.PutStrided(0, word, kernel.Shape{Block: -1}, 0), a.remote.GetStrided(0, word, kernel.Shape{Block: 16}, 0),
		a.remote.Accumulate(0, word, &engine.Layout{Shape: kernel.Shape{Block: 7}, Element: kernel.Int64}, 0),
	} {
		if err := r.Err(); !errors.Is(err, fault.ErrBounds) && !errors.Is(err, fault.ErrInvalid) {
			a.errorf("wrong access %d gave %v", i, err)
		}
	}
}

// span picks some whole words of the first half.
func (a *access) span() (offset, size int) {
	half := len(a.model) / 2
	size = 8 + a.random.IntN(pick(a.random, 16, half, half))&^7
	return a.random.IntN(half-size+1) &^ 7, size
}

func (a *access) compare(offset int, got []byte) {
	if !bytes.Equal(got, a.model[offset:offset+len(got)]) {
		a.errorf("stage %d: %d bytes at %d of rank %d are not what was written", a.stage, len(got), offset, a.target)
	}
}

func (a *access) read(offset, size int) error {
	got := make([]byte, size)
	_, err := a.end(a.remote.Get(offset, got, 0))
	if err == nil {
		a.compare(offset, got)
	}
	return err
}

// copies has puts and then gets in flight together, and repeats them all if they are cancelled.
func (a *access) copies() error {
	type transfer struct {
		offset int
		data   []byte
	}
	puts, gets := make([]transfer, a.random.IntN(5)), make([]transfer, a.random.IntN(5))
	for i := range puts {
		offset, size := a.span()
		puts[i] = transfer{offset, content(size, a.random.Int())}
		copy(a.model[offset:], puts[i].data)
	}
	for {
		set, bundle := a.group.Lane().NewRequestSet(), pick(a.random, nil, new(engine.Bundle))
		add := func(r engine.Request) {
			if !r.Finished() {
				set.Add(a.target, r, bundle)
			}
		}
		var sources [][]byte
		for _, put := range puts {
			sources = append(sources, slices.Clone(put.data))
			add(a.remote.Put(put.offset, sources[len(sources)-1], pick(a.random, 0, engine.More)))
		}
		for i := range gets {
			offset, size := a.span()
			gets[i] = transfer{offset, make([]byte, size)}
			add(a.remote.Get(offset, gets[i].data, 0))
		}
		err := a.waitFor(set, bundle)
		for _, source := range sources {
			clear(source) // Whatever the library read of it from now on would be wrong.
		}
		for i := 0; i < len(gets) && err == nil; i++ {
			a.compare(gets[i].offset, gets[i].data)
		}
		if !errors.Is(err, context.Canceled) {
			return err
		}
	}
}

func (a *access) waitFor(set *engine.RequestSet, bundle *engine.Bundle) error {
	a.group.Lane().Push()
	if bundle != nil {
		if over, err := set.Test(bundle); over {
			return err
		}
		return set.Wait(a.patience(), bundle)
	}
	if over, err := set.Await(context.Background(), a.moment()); over {
		return err
	}
	if a.random.IntN(8) == 0 {
		set.Cancel(context.Canceled)
	}
	return set.WaitRank(a.patience(), pick(a.random, a.target, engine.AnyRank))
}

func (a *access) words() error {
	offset, _ := a.span()
	value, word := a.random.Uint64(), layout.At[uint64](a.model[offset:])
	if src := [8]byte(content(8, int(value))); a.remote.PutWord(offset, &src) {
		copy(a.model[offset:], src[:])
	}
	if old, ok := a.remote.AddWord(offset, value); ok {
		a.compare(offset, kernel.Bytes([]uint64{old}))
		*word += value
	}
	if got := new([8]byte); a.remote.GetWord(offset, got) {
		a.compare(offset, got[:])
	}
	if pin, ok := a.remote.Pin(); ok {
		a.compare(offset, a.remote.Mapped()[offset:offset+8])
		pin.Release()
	}
	width, mode := pick(a.random, 4, 8), pick(a.random, 0, 0, engine.NoReply)
	mask := ^uint64(0) >> (64 - 8*width)
	before := *word & mask
	op, compare, after := pick(a.random, engine.Add64, engine.Swap64, engine.CompareSwap64), pick(a.random, before, before^1), value
	if op == engine.Add64 {
		after += before
	} else if op == engine.CompareSwap64 && compare != before {
		after = before
	}
	*word = *word&^mask | after&mask
	old, r := a.remote.Atomic(op.OfWidth(width), offset, value&mask, compare, mode)
	st, err := a.end(r)
	if old |= st.Value; err == nil && mode == 0 && old != before {
		a.errorf("stage %d: an atomic on rank %d found %#x, want %#x", a.stage, a.target, old, before)
	}
	return err
}

// everyOtherWord is a shape that is dense on this rank's side.
func everyOtherWord(count, dst, src int) kernel.Shape {
	return kernel.Shape{Block: 8, Dims: []kernel.Dim{{Count: count, Dst: dst, Src: src}}}
}

func (a *access) strided() error {
	offset, size := a.span()
	count := (size + 8) / 16
	data, got := content(8*count, a.random.Int()), make([]byte, 8*count)
	for i := range count {
		copy(a.model[offset+16*i:], data[8*i:][:8])
	}
	_, putErr := a.end(a.remote.PutStrided(offset, data, everyOtherWord(count, 16, 8), 0))
	_, err := a.end(a.remote.GetStrided(offset, got, everyOtherWord(count, 8, 16), 0))
	if err = cmp.Or(putErr, err); err == nil && !bytes.Equal(got, data) {
		a.errorf("stage %d: a strided get from rank %d does not show the put before it", a.stage, a.target)
	}
	return err
}

func (a *access) accumulate() error {
	if a.random.IntN(2) == 0 {
		return accumulate[int64](a, kernel.Int64, 0)
	}
	return accumulate[float64](a, kernel.Float64, len(a.model)/2)
}

func accumulate[T int64 | float64](a *access, element kernel.Type, base int) error {
	offset, size := a.span()
	data, stride, scale := make([]T, size/8), 1, T(1+a.random.IntN(2))
	how := engine.Layout{Shape: kernel.Shape{Block: size}, Element: element}
	if how.Scale.Low = kernel.Slice[uint64](kernel.Bytes([]T{scale}))[0]; a.random.IntN(2) == 0 {
		data, stride = data[:(len(data)+1)/2], 2
		how.Shape = everyOtherWord(len(data), 16, 8)
	}
	for i, model := 0, kernel.Slice[T](a.model[base+offset:]); i < len(data); i++ {
		data[i] = T(i%100 + 1)
		model[stride*i] += scale * data[i]
	}
	_, err := a.end(a.remote.Accumulate(base+offset, kernel.Bytes(data), &how, 0))
	return err
}

// flushes repeats a put and a flush, as the forecast of flushes expects.
func (a *access) flushes() (err error) {
	ctx, l := context.Background(), a.group.Lane()
	for range 4 {
		offset, size := a.span()
		data := content(size, a.random.Int())
		copy(a.model[offset:], data)
		if err = a.remote.Put(offset, data, 0).Finish(ctx); err != nil {
			return err
		}
		if a.random.IntN(4) == 0 {
			a.sleep(a.moment())
		}
		flush := l.Flush
		if a.random.IntN(4) == 0 {
			flush = l.Ping
		}
		if err = flush(a.target).Finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

// accessWindow has each member exercise a neighbour's part.
func (p *player) accessWindow(r *rand.Rand) {
	_, right := p.neighbours(r)
	w, err := p.team.Alloc(context.Background(), dtype.Opaque(1), p.accessSize(r))
	if p.checkMaking("alloc", err) {
		p.checkPair("access to", right, p.exercise(&w.Parts()[right], right))
		w.Free()
	}
}

// accessRegion does so to a region that stands alone, which its owner sometimes frees without waiting.
func (p *player) accessRegion(r *rand.Rand) {
	ctx, l := context.Background(), p.group.Lane()
	_, right := p.neighbours(r)
	size, hasty := p.accessSize(r), r.IntN(3) == 0
	region, err := l.Allocate(size)
	if err == nil && p.random.IntN(3) == 0 {
		region.Free()
		region, err = l.Adopt(kernel.Bytes(make([]uint64, size/8)))
	}
	if !p.check("allocate", err) {
		return
	}
	defer func() {
		p.freedThrough.Store(int64(p.stage + 1))
		region.Free()
	}()
	handles, err := collective.Share(ctx, p.team, region.Handle())
	if !p.check("share", err) {
		return
	}
	owner := p.scenario.players[p.group.Members()[right]]
	remote := l.Attach(ctx, owner.id, handles[right])
	if err := p.exercise(remote, right); !errors.Is(err, fault.ErrClosed) || owner.freedThrough.Load() <= int64(p.stage) {
		p.check("access to a region", err)
	}
	if remote.Detach(); !hasty {
		// A write to a region that was freed first is rejected, which the next flush must report.
		if err := l.FlushAll(ctx); !errors.Is(err, fault.ErrClosed) {
			p.check("flush", err)
		}
		p.check("barrier", p.team.Barrier(ctx))
	} else if err := l.Ping(owner.id).Finish(ctx); !errors.Is(err, fault.ErrClosed) {
		p.check("ping", err)
	}
}

// windows allocates some. Only if common is it sure that the others have them too, and will do their part.
func (p *player) windows(sizes []int, prepare func([]*engine.Window)) (all []*engine.Window, common bool) {
	ctx := context.Background()
	for _, size := range sizes {
		w, err := p.team.Alloc(ctx, dtype.Opaque(1), size)
		if !p.checkMaking("alloc", err) {
			freeAll(all)
			return nil, false
		}
		all = append(all, w)
	}
	prepare(all)
	return all, p.check("barrier", p.team.Barrier(ctx))
}

func freeAll(windows []*engine.Window) {
	for _, w := range windows {
		w.Free()
	}
}

// notify passes a word or two round a ring, with notifications or signals, which may carry them. Reading one back at
// once recalls it.
func (p *player) notify(r *rand.Rand) {
	const slot = 16
	ctx, me := context.Background(), p.group.Rank()
	left, right := p.neighbours(r)
	rounds, size, signals := 1+r.IntN(10), 1+r.IntN(slot), r.IntN(2) == 0
	w, common := p.windows([]int{rounds * slot, rounds * 4}, func(w []*engine.Window) { w[0].Region().AcceptSignals(w[1].Region()) })
	if w == nil {
		return
	}
	defer freeAll(w)
	part, cells, mine := &w[0].Parts()[right], &w[1].Parts()[right], w[0].Region()
	for i := range rounds {
		data := content(size, p.stage, me, i)
		switch {
		case signals && part.PutSignal(i*slot, data, cells, uint32(i), 1), !signals && part.PutNotify(2, i*slot, data):
		case !p.checkPair("put to", right, part.Put(i*slot, data, 0).Finish(ctx)):
		case signals:
			_, r := cells.Atomic(engine.Swap32, 4*i, 1, 0, engine.NoReply)
			p.checkPair("signal", right, r.Finish(ctx))
		default:
			p.checkPair("notify", right, part.Notify(2, i*slot).Finish(ctx))
		}
		if got := make([]byte, size); p.random.IntN(8) == 0 && p.checkPair("get from", right, part.Get(i*slot, got, 0).Finish(ctx)) &&
			!bytes.Equal(got, data) {
			p.errorf("stage %d: a get from rank %d does not show the notified put before it", p.stage, right)
		}
		if p.random.IntN(2) == 0 {
			p.sleep(p.moment() % p.network.Latency)
		}
		// An acknowledged death would not end a wait for a notification.
		switch common = common && len(p.group.Failed()) == 0; {
		case !common:
		case signals:
			common = p.awaitSignal(mine, w[1].Region(), i, left)
		default:
			common = p.check("wait for a notification", mine.WaitNotify(ctx, 2))
		}
		if common && !bytes.Equal(mine.Bytes()[i*slot:][:size], content(size, p.stage, left, i)) {
			p.errorf("stage %d: notification %d from rank %d came before its data", p.stage, i, left)
		}
	}
	p.checkPair("flush to", right, part.Flush().Finish(ctx))
}

func (p *player) awaitSignal(data, cells *engine.Region, cell, from int) bool {
	set := func() bool { return atomic.LoadUint32(layout.At[uint32](cells.Bytes()[4*cell:])) != 0 }
	if data.TryWaitSignal(cell, cell+1) < 0 {
		_, err := p.group.Lane().Watch(context.Background(), engine.Forever, until(func() bool {
			return set() || slices.Contains(p.group.Deaths(), from)
		}), cells)
		p.check("wait for a signal", err)
	}
	return set()
}

// signalLate has a word of this rank's own say when its get has ended.
func (p *player) signalLate(r *rand.Rand) {
	ctx, me := context.Background(), p.group.Rank()
	_, right := p.neighbours(r)
	size := 1 + drawSize(r)
	w, common := p.windows([]int{size, 4}, func(w []*engine.Window) { copy(w[0].Region().Bytes(), content(size, p.stage, me)) })
	defer freeAll(w)
	if !common {
		return
	}
	got, set, target := make([]byte, size), p.group.Lane().NewRequestSet(), p.group.Members()[right]
	if get := w[0].Parts()[right].Get(0, got, 0); !get.Finished() {
		set.Add(target, get, nil)
	}
	if !set.Reading(target) {
		p.checkPair("get from", right, set.WaitRank(ctx, target))
		return
	}
	set.HoldSignal(target, &w[1].Parts()[me], 0, 1, 1, 0)
	signalled := func() bool { return atomic.LoadUint32(layout.At[uint32](w[1].Region().Bytes())) != 0 }
	if _, _ = p.group.Lane().Watch(ctx, p.moment(), until(signalled), w[1].Region()); signalled() && !bytes.Equal(got, content(size, p.stage, right)) {
		p.errorf("stage %d: the signal came before the data from rank %d", p.stage, right)
	}
	if p.checkPair("get from", right, set.WaitRank(ctx, target)) && !signalled() {
		p.errorf("stage %d: no signal followed the data from rank %d", p.stage, right)
	}
}
