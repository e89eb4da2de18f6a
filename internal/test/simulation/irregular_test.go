package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/am"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/test/simnet"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// TestIrregularSeeds is TestSeeds with mailboxes and services in most steps.
func TestIrregularSeeds(t *testing.T) {
	eachSeed(t, testenv.Scale(40, 199), func(seed uint64, log func(string, ...any)) error {
		s := newScenario(seed, *ranks)
		s.log, s.irregular = log, true
		if err := s.play(); err != nil {
			return fmt.Errorf("with %d ranks: %w", len(s.ranks), err)
		}
		return nil
	})
}

// A mailItem goes by value, or within a letter.
type mailItem struct{ Round, Serial, Hops int32 }

type letter struct {
	Item mailItem
	Text string
}

// A mailRound names the items between two drains.
type mailRound struct {
	stage int
	round int32
}

// A mailer is one rank's part in useMailboxes.
type mailer struct {
	*player
	ctx            context.Context
	items          am.Mailbox[mailItem]
	letters        am.Mailbox[letter]
	longest        int
	round          int32
	sent, received [2][]int32 // serials, by mailbox and rank
	failAfter      int        // items, or never if negative
}

var errHandler = errors.New("this handler was meant to fail")

// unhandled counts a round's items over all ranks.
func (m *mailer) unhandled() *atomic.Int64 {
	count, _ := m.scenario.mail.LoadOrStore(mailRound{m.stage, m.round}, new(atomic.Int64))
	return count.(*atomic.Int64)
}

func (m *mailer) text(serial int32) string {
	return strings.Repeat("x", int(serial)*7919%m.longest)
}

func (m *mailer) push(to int, hops int32) error {
	box := m.random.IntN(2)
	m.sent[box][to]++
	m.unhandled().Add(1)
	item := mailItem{m.round, m.sent[box][to], hops}
	if box == 0 {
		return m.items.Push(m.ctx, to, item)
	}
	return m.letters.Push(m.ctx, to, letter{item, m.text(item.Serial)})
}

func (m *mailer) handle(box, from int, item mailItem) (err error) {
	if m.received[box][from]++; item.Serial != m.received[box][from] || item.Round != m.round {
		m.errorf("stage %d: in round %d, item %d from rank %d is %+v", m.stage, m.round, m.received[box][from], from, item)
	}
	if m.failAfter--; m.failAfter == -1 {
		return errHandler
	}
	if item.Hops > 0 {
		err = m.push(m.random.IntN(m.group.Size()), item.Hops-1)
	}
	m.unhandled().Add(-1)
	return err
}

func (m *mailer) open() error {
	if err := m.items.Open(m.ctx, m.active, func(from int, items []mailItem) (err error) {
		for i := 0; i < len(items) && err == nil; i++ {
			err = m.handle(0, from, items[i])
		}
		return err
	}); err != nil {
		return err
	}
	return m.letters.Open(m.ctx, m.active, func(from int, letters []letter) (err error) {
		for i := 0; i < len(letters) && err == nil; i++ {
			if l := letters[i]; l.Text != m.text(l.Item.Serial) {
				m.errorf("stage %d: letter %d from rank %d is spoilt", m.stage, l.Item.Serial, from)
			}
			err = m.handle(1, from, letters[i].Item)
		}
		return err
	})
}

// useMailboxes checks each Drain against what every rank has pushed and handled.
func (p *player) useMailboxes(r *rand.Rand) {
	n := p.group.Size()
	m := &mailer{player: p, ctx: context.Background(), longest: pick(r, 10, 10, 3000), failAfter: -2}
	for box := range m.sent {
		m.sent[box], m.received[box] = make([]int32, n), make([]int32, n)
	}
	// In a flood one member sends far more than a window to the next.
	rounds, odd, fate, flood := int32(1+r.IntN(3)), r.IntN(n) == p.group.Rank(), r.IntN(8), r.IntN(6) == 0
	if flood {
		m.longest = 60_000
	}
	if !p.check("new mailboxes", m.open()) {
		return
	}
	defer m.items.Free()
	defer m.letters.Free()
	switch {
	case !odd:
	case fate == 0:
		p.epoch.cancelled.Store(true)
		m.ctx = p.timeout(p.moment())
	case fate == 1:
		m.failAfter = p.random.IntN(20)
	case fate == 2 && n > 1:
		p.epoch.mismatch.Store(true)
		p.check("barrier in place of drain", p.team.Barrier(m.ctx))
		return
	}
	for ; m.round < rounds; m.round++ {
		err := m.pushSome(flood && odd && m.round == 0, flood)
		drainErr := m.active.Drain(m.ctx)
		switch left := m.unhandled().Load(); {
		case drainErr == nil && (left != 0 || err != nil):
			p.errorf("stage %d: round %d drained with %d items left, after the error %v", p.stage, m.round, left, err)
		case errors.Is(drainErr, fault.ErrRemote) && fate == 1 && !strings.Contains(drainErr.Error(), "; then"):
			p.logf("%v", drainErr)
			return
		case errors.Is(drainErr, fault.ErrRemote) && fate == 0: // a handler's Push was cancelled
			drainErr = context.Canceled
		}
		if !p.check("drain", drainErr) {
			return
		}
	}
}

func (m *mailer) pushSome(flooding, sparingly bool) (err error) {
	n := m.group.Size()
	for i := 0; flooding && i < 200 && err == nil; i++ {
		err = m.push((m.group.Rank()+1)%n, 0)
	}
	for left := pick(m.random, 0, 1, 5, 600/n); left > 0 && err == nil; left-- {
		switch m.random.IntN(20) {
		case 0:
			err = m.active.Poll(m.ctx)
		case 1:
			m.sleep(m.moment())
		default:
			if err = m.push(m.random.IntN(n), pick[int32](m.random, 0, 0, 1, 6)); sparingly {
				left /= 8
			}
		}
	}
	return err
}

// An errand is the argument of useService's function, which returns Size bytes that depend on ID.
type errand struct {
	ID, Size int
	Data     []byte
	Delay    time.Duration
	Hang     bool  // until the call is cancelled
	Via      []int // the members to pass it to
}

// useService lets members go on to their next steps, and close, while others still call them.
func (p *player) useService(r *rand.Rand) {
	n, stage, largest := p.group.Size(), p.stage, pick(r, 8, 8, 300, 20_000)
	var s am.Service[errand, []byte]
	var served sync.Map
	serve := func(ctx context.Context, _ int, e errand) ([]byte, error) {
		if _, again := served.LoadOrStore([2]int{e.ID, len(e.Via)}, true); again || !slices.Equal(e.Data, content(len(e.Data), e.ID)) {
			p.errorf("stage %d: call %d came twice, or spoilt", stage, e.ID)
		}
		if e.Delay > 0 {
			p.sleep(e.Delay)
		}
		switch {
		case len(e.Via) > 0:
			next := e.Via[0]
			e.Via = e.Via[1:]
			return s.Call(ctx, next, e)
		case e.Hang:
			p.suspend(p.rank, until(func() bool { return ctx.Err() != nil }))
		}
		return content(e.Size, -e.ID), nil
	}
	if !p.check("new service", s.Open(context.Background(), p.active, serve)) {
		p.epoch.cutShort.Store(true)
		return
	}
	defer s.Free()
	for i := range p.random.IntN(6) {
		id, to, ctx := 1+i+8*p.id, p.random.IntN(n), p.patience()
		e := errand{ID: id, Size: p.random.IntN(largest), Data: content(p.random.IntN(largest), id), Delay: pick(p.random, 0, 0, p.moment())}
		for p.random.IntN(3) == 0 {
			e.Via = append(e.Via, p.random.IntN(n))
		}
		e.Hang = ctx.Done() != nil && p.random.IntN(2) == 0
		out, err := s.Call(ctx, to, e)
		switch excused := !p.scenario.calm || p.epoch.revoked.Load() || p.epoch.cutShort.Load(); {
		case err == nil && (e.Hang && !excused || !slices.Equal(out, content(e.Size, -id))), errors.Is(err, fault.ErrRankLeft):
			p.errorf("stage %d: call %d to rank %d gave %d bytes and %v", stage, id, to, len(out), err)
		case errors.Is(err, context.Canceled):
		case errors.Is(err, fault.ErrRemote) && len(e.Via) > 0 && excused:
		case errors.Is(err, fault.ErrClosed) && p.epoch.cutShort.Load():
		default:
			p.checkPair("call to", to, err)
		}
	}
}

// indexed repeats what is cancelled, which does no harm with these operators.
func (a *access) indexed() error {
	words := kernel.Slice[uint64](a.model[:len(a.model)/2])
	draw := func() (indexes []int, data []uint64) {
		for range a.random.IntN(pick(a.random, 3, 2000)) {
			indexes, data = append(indexes, a.random.IntN(len(words))), append(data, a.random.Uint64())
		}
		return indexes, data
	}
	repeat := func(start func() engine.Request) (err error) {
		for err = context.Canceled; errors.Is(err, context.Canceled); {
			err = start().Finish(a.patience())
		}
		return err
	}
	indexes, data := draw()
	how := engine.Indexing{Indexes: indexes, Size: 8, Element: kernel.Uint64, Op: pick(a.random, 0, kernel.Max)}
	for i, index := range indexes {
		if how.Op == 0 || data[i] > words[index] {
			words[index] = data[i]
		}
	}
	if err := repeat(func() engine.Request { return a.remote.Scatter(kernel.Bytes(data), &how) }); err != nil {
		return err
	}
	indexes, data = draw()
	err := repeat(func() engine.Request {
		return a.remote.Gather(kernel.Bytes(data), &engine.Indexing{Indexes: indexes, Size: 8})
	})
	for i := 0; i < len(indexes) && err == nil; i++ {
		a.compare(8*indexes[i], kernel.Bytes(data[i:i+1]))
	}
	return err
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The worst that can happen to a rank is that every other floods it, while it floods them all, and nobody handles anything.
// The two are measured in turn.
func TestMailboxesTakeBoundedMemory(t *testing.T) {
	const limit, flooded, keptForReuse = 64 << 20, 128 << 20, 4 << 20
	size := cmp.Or(*ranks, testenv.Scale(64, 1024))
	job := newJob(machine{perNode: 1, network: simnet.Config{
		Ranks: size, Limits: transport.Limits{Payload: 64 << 10, Chunk: 64 << 10}, Capacity: 1 << 20, Latency: 100,
	}})
	var sending, receiving int
	err := simulate(job).run(func(r *rank) {
		if !r.start() {
			return
		}
		ctx, group := context.Background(), am.NewGroup(collective.NewTeam(r.engine.World()))
		var box am.Mailbox[[8]int64]
		handled := 0
		if err := box.Open(ctx, group, func(_ int, items [][8]int64) error { handled += len(items); return nil }); err != nil {
			r.errorf("%v", err)
			return
		}
		until := func(moment time.Duration) { r.sleep(moment - r.now()) }
		flood := func(ctx context.Context, to func(i int) int, bytes int) (err error) {
			for i := 0; i < bytes/64 && err == nil; i++ {
				err = box.Push(ctx, to(i), [8]int64{})
			}
			return err
		}
		if until(time.Second); r.id != 0 {
			until(3 * time.Second)
			_ = flood(r.timeout(time.Second), func(int) int { return 0 }, flooded/size) // It may have to wait, or not.
			until(6 * time.Second)
			return
		}
		before := liveBytes()
		if err := flood(r.timeout(time.Second), func(i int) int { return 1 + i%(size-1) }, flooded); !errors.Is(err, context.Canceled) {
			r.errorf("pushing to ranks that handle nothing gave %v", err)
		}
		sending = liveBytes() - before // and what the others hold of it
		until(5 * time.Second)
		before = liveBytes()
		r.engine.World().Free()
		receiving = before - liveBytes() + keptForReuse
	})
	t.Logf("on %d ranks, sending takes %d MB and receiving %d MB", size, sending>>20, receiving>>20)
	if err != nil || sending+receiving > limit {
		t.Errorf("a rank took %d MB, and the job ended with %v", (sending+receiving)>>20, err)
	}
}
