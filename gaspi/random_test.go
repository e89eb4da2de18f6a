package gaspi_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// Each crew has a goroutine on each of its ranks, with a group, segments and perhaps a queue of its own. Their ranks
// differ, since groups of the same ranks pair by the order of committing.
var crews = [][]int{{0, 1, 2, 3}, {0, 1, 2}, {1, 3}, {0, 2, 3}}

const (
	randomRanks = 4
	mailbox     = gaspi.SegmentID(100) // a word for each crew to send, and then one for each listener
	listeners   = 2

	dataCell, readCell, doneCell = 0, 1, 2
)

// TestRandomPrograms draws rounds from a seed, and compares what each does with a model: the words that a rank holds
// follow from the round and the rank, counters count, and every message comes once. YONDER_TEST_SEED repeats a run, and
// YONDER_TEST_DURATION prolongs it.
func TestRandomPrograms(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("YONDER_TEST_SEED"), "1"), 10, 64)
	must(err)
	length, err := time.ParseDuration(cmp.Or(os.Getenv("YONDER_TEST_DURATION"), "0s"))
	must(err)
	run(t, randomRanks, func(r rank) {
		must(r.SegmentAlloc(mailbox, 8*(len(crews)+listeners)))
		post := postOffice{rank: r, got: map[uint64]bool{}}
		var working, listening sync.WaitGroup
		for i := range listeners {
			listening.Go(func() { post.listen(i, rand.New(rand.NewPCG(seed, uint64(i)))) })
		}
		rounds, end := make([]int, len(crews)), time.Now().Add(length)
		for i, members := range crews {
			if place := slices.Index(members, r.me); place >= 0 {
				w := &worker{
					rank: r, post: &post, crew: i, members: members, place: place, segment: gaspi.SegmentID(2 * i),
					plan: rand.New(rand.NewPCG(seed, uint64(i))), whim: rand.New(rand.NewPCG(seed, uint64(100+i*randomRanks+r.me))),
				}
				working.Go(func() { rounds[i] = w.work(seed, testenv.Scale(30, 300), end) })
			}
		}
		working.Wait()
		post.close(&listening)
		if must(gaspi.Allreduce(r.Proc, rounds, rounds, gaspi.OpMax, all, block)); r.me == 0 {
			t.Logf("seed %d: the crews did %v rounds", seed, rounds)
		}
	}, func(c *gaspi.Config) { c.NotificationNum, c.QueueNum = 4, 1 })
}

// retry repeats a call that times out, with a new timeout each time.
func retry(whim *rand.Rand, call func(timeout time.Duration) error) error {
	for {
		timeouts := []time.Duration{gaspi.Test, gaspi.Test, time.Microsecond, 50 * time.Microsecond, brief, block}
		if err := call(timeouts[whim.IntN(len(timeouts))]); !errors.Is(err, gaspi.ErrTimeout) {
			return err
		}
		runtime.Gosched()
	}
}

// A postOffice counts a rank's passive messages. Each is a word that no other equals, and 0 stops a listener.
type postOffice struct {
	rank
	sent [randomRanks]atomic.Int64
	mu   sync.Mutex
	got  map[uint64]bool
}

func (o *postOffice) listen(i int, whim *rand.Rand) {
	at := len(crews) + i
	for words := get(gaspi.SegmentOf[uint64](o.Proc, mailbox)); ; {
		var from int
		must(retry(whim, func(timeout time.Duration) (err error) {
			from, err = o.PassiveReceive(mailbox, 8*at, 8, timeout)
			return err
		}))
		if words[at] == 0 {
			return
		}
		o.mu.Lock()
		equal([]any{int(words[at] % randomRanks), o.got[words[at]]}, []any{from, false})
		o.got[words[at]] = true
		o.mu.Unlock()
	}
}

func (o *postOffice) close(listening *sync.WaitGroup) {
	sent := make([]int64, randomRanks)
	for to := range sent {
		sent[to] = o.sent[to].Load()
	}
	must(gaspi.Allreduce(o.Proc, sent, sent, gaspi.OpSum, all, block))
	get(gaspi.SegmentOf[uint64](o.Proc, mailbox))[0] = 0
	for range listeners {
		must(o.PassiveSend(mailbox, 0, o.me, 8, block))
	}
	listening.Wait()
	equal(int64(len(o.got)), sent[o.me])
}

// A worker's segment has a counter, an outbox and an inbox.
type worker struct {
	rank
	post       *postOffice
	plan, whim *rand.Rand // the first draws alike in the whole crew
	crew       int
	members    []int
	place      int

	round         int
	team          gaspi.GroupID
	queue         gaspi.QueueID // 0 is shared with the other crews
	segment       gaspi.SegmentID
	outbox, inbox []uint64
	counter       uint64 // what each member's holds
	to, from      int
}

func (w *worker) try(call func(timeout time.Duration) error) { must(retry(w.whim, call)) }

func (w *worker) barrier() { w.try(func(t time.Duration) error { return w.Barrier(w.team, t) }) }
func (w *worker) wait()    { w.try(func(t time.Duration) error { return w.Wait(w.queue, t) }) }

func (w *worker) reduce(op gaspi.Op, x uint64) uint64 {
	v := []uint64{x}
	w.try(func(t time.Duration) error { return gaspi.Allreduce(w.Proc, v, v, op, w.team, t) })
	return v[0]
}

func (w *worker) await(cell int) uint32 {
	w.try(func(t time.Duration) error { return failure(w.NotifyWaitsome(w.segment, cell, 1, t)) })
	return get(w.NotifyReset(w.segment, cell))
}

func (w *worker) work(seed uint64, least int, end time.Time) (rounds int) {
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Sprintf("seed %d, crew %d, round %d, rank %d: %v", seed, w.crew, w.round, w.me, cause))
		}
	}()
	w.newGroup()
	w.newSegment()
	steps := []func(){
		w.write, w.write, w.write, w.read, w.read, w.count, w.collectives, w.send, w.send, w.refusedWrite,
		w.newGroup, w.newSegment, w.newQueue,
	}
	for more := uint64(1); more != 0; {
		n := len(w.members)
		shift := w.plan.IntN(n)
		w.round, w.to, w.from = w.round+1, w.members[(w.place+shift)%n], w.members[(w.place+n-shift)%n]
		steps[w.plan.IntN(len(steps))]()
		if more = 0; w.round < least || time.Now().Before(end) {
			more = 1
		}
		more = w.reduce(gaspi.OpMin, more)
	}
	return w.round
}

func (w *worker) newGroup() {
	if w.team != all {
		must(w.GroupDelete(w.team))
	}
	w.team = w.group(w.members...)
	w.try(func(t time.Duration) error { return w.GroupCommit(w.team, t) })
}

func (w *worker) newQueue() {
	if w.queue != 0 {
		must(w.QueueDelete(w.queue))
	}
	if w.queue = 0; w.whim.IntN(3) > 0 {
		w.queue = get(w.QueueCreate())
	}
}

func (w *worker) newSegment() {
	if w.outbox != nil {
		must(w.SegmentDelete(w.segment))
	}
	n := 1 + w.plan.IntN(1<<w.plan.IntN(17))
	w.create(w.segment, 8*(1+2*n))
	words := get(gaspi.SegmentOf[uint64](w.Proc, w.segment))
	w.counter, w.outbox, w.inbox = 0, words[1:1+n], words[1+n:]
	equal(slices.Max(words), 0)
	w.barrier()
}

func (w *worker) create(id gaspi.SegmentID, size int) {
	var memory []byte
	if w.whim.IntN(3) == 0 {
		memory = gaspi.Bytes(make([]uint64, size/8))
	}
	switch together := w.plan.IntN(2) == 0; {
	case together && memory == nil:
		w.try(func(t time.Duration) error { return w.SegmentCreate(id, size, w.team, t) })
		return
	case together:
		w.try(func(t time.Duration) error { return w.SegmentUse(id, memory, w.team, t) })
		return
	case memory == nil:
		must(w.SegmentAlloc(id, size))
	default:
		must(w.SegmentBind(id, memory))
	}
	for _, member := range w.members {
		w.try(func(t time.Duration) error { return w.SegmentRegister(id, member, t) })
	}
	w.barrier()
}

// word is the model of a rank's outbox.
func (w *worker) word(rank, i int) uint64 { return uint64(w.round)<<32 | uint64(rank)<<24 | uint64(i) }

// fill sets some of the outbox, and returns the two transfers that move it to an inbox.
func (w *worker) fill() (n int, list []gaspi.Transfer) {
	n = 1 + w.plan.IntN(len(w.outbox))
	for i := range n {
		w.outbox[i] = w.word(w.me, i)
	}
	cut, inbox := 8*w.plan.IntN(n), 8*(1+len(w.outbox))
	return n, []gaspi.Transfer{
		{Local: w.segment, LocalOffset: 8, Remote: w.segment, RemoteOffset: inbox, Size: cut},
		{Local: w.segment, LocalOffset: 8 + cut, Remote: w.segment, RemoteOffset: inbox + cut, Size: 8*n - cut},
	}
}

func (w *worker) check(rank, n int) {
	for i, got := range w.inbox[:n] {
		if got != w.word(rank, i) {
			panic(fmt.Sprintf("word %d of %d is %#x, not %#x", i, n, got, w.word(rank, i)))
		}
	}
}

func (w *worker) write() {
	n, list := w.fill()
	id, value, inbox := w.segment, uint32(w.round), list[0].RemoteOffset
	switch w.plan.IntN(4) {
	case 0:
		must(w.WriteNotify(id, 8, w.to, id, inbox, 8*n, dataCell, value, w.queue))
	case 1:
		must(w.WriteListNotify(w.to, list, id, dataCell, value, w.queue))
	case 2:
		must(errors.Join(w.WriteList(w.to, list, w.queue), w.Notify(id, w.to, dataCell, value, w.queue)))
	default:
		must(w.Write(id, 8, w.to, id, inbox, 8*n, w.queue))
		w.wait()
		w.barrier()
		w.check(w.from, n)
		return
	}
	equal(w.await(dataCell), value)
	w.check(w.from, n)
	w.wait()
}

// read has the owner spoil its outbox as soon as it hears that the reader has finished.
func (w *worker) read() {
	n, list := w.fill()
	for i := range list {
		list[i].LocalOffset, list[i].RemoteOffset = list[i].RemoteOffset, list[i].LocalOffset
	}
	w.barrier()
	id, inbox, how := w.segment, list[0].LocalOffset, w.whim.IntN(4)
	switch how {
	case 0:
		must(w.ReadNotify(id, inbox, w.to, id, 8, 8*n, readCell, w.queue))
	case 1:
		must(w.ReadListNotify(w.to, list, id, readCell, w.queue))
	case 2:
		must(w.ReadList(w.to, list, w.queue))
	default:
		must(w.Read(id, inbox, w.to, id, 8, 8*n, w.queue))
	}
	must(w.Notify(id, w.to, doneCell, 1, w.queue))
	if how < 2 {
		equal(w.await(readCell), 1)
		w.check(w.to, n)
	}
	w.await(doneCell)
	for i := range slices.Backward(w.outbox[:n]) {
		w.outbox[i] = 0
	}
	w.wait()
	w.check(w.to, n)
}

// count has every member add to every counter. The old values must be all the numbers in between, each once.
func (w *worker) count() {
	times, sum := 1+w.plan.IntN(3), uint64(0)
	for range times {
		for _, member := range w.members {
			var old uint64
			w.try(func(t time.Duration) (err error) {
				old, err = w.AtomicFetchAdd(w.segment, 0, member, 1, t)
				return err
			})
			sum += old - w.counter
		}
	}
	n := uint64(times * len(w.members))
	equal(w.reduce(gaspi.OpSum, sum), uint64(len(w.members))*n*(n-1)/2)
	w.counter += n
	w.try(func(t time.Duration) error {
		old, err := w.AtomicCompareSwap(w.segment, 0, w.to, w.counter, w.counter+1, t)
		if err == nil {
			equal(old, w.counter)
		}
		return err
	})
	w.counter++
}

// collectives runs a barrier and a reduction at once, which members begin in either order.
func (w *worker) collectives() {
	v, want := []int{w.me + w.round}, 0
	for _, member := range w.members {
		want += member + w.round
	}
	add := func(result, left, right []int) error {
		result[0] = left[0] + right[0]
		return nil
	}
	open := []func(time.Duration) error{
		func(t time.Duration) error { return w.Barrier(w.team, t) },
		func(t time.Duration) error { return gaspi.AllreduceUser(w.Proc, v, v, add, w.team, t) },
	}
	for len(open) > 0 {
		i := w.whim.IntN(len(open))
		if err := open[i](time.Duration(w.whim.IntN(2)) * 100 * time.Microsecond); !errors.Is(err, gaspi.ErrTimeout) {
			must(err)
			open = slices.Delete(open, i, i+1)
		}
	}
	equal(v[0], want)
}

func (w *worker) send() {
	to := w.whim.IntN(randomRanks)
	get(gaspi.SegmentOf[uint64](w.Proc, mailbox))[w.crew] = uint64((w.round*len(crews)+w.crew)*randomRanks + w.me)
	w.try(func(t time.Duration) error { return w.PassiveSend(mailbox, 8*w.crew, to, 8, t) })
	w.post.sent[to].Add(1)
}

// refusedWrite writes to a segment that its owner has deleted. Only that queue may fail, and nobody may be notified.
func (w *worker) refusedWrite() {
	gone, queue := w.segment+1, get(w.QueueCreate())
	w.create(gone, 8)
	must(w.SegmentDelete(gone))
	w.barrier()
	if w.to != w.me {
		list := []gaspi.Transfer{{Local: w.segment, LocalOffset: 8, Remote: gone, Size: 8}}
		must(w.WriteListNotify(w.to, list, w.segment, doneCell, 1, queue))
		fails(retry(w.whim, func(t time.Duration) error { return w.Wait(queue, t) }), gaspi.ErrFailed)
		must(w.Notify(w.segment, w.to, dataCell, 1, queue))
		w.await(dataCell)
		equal(get(w.NotifyReset(w.segment, doneCell)), 0)
	}
	w.try(func(t time.Duration) error { return w.Wait(queue, t) })
	must(w.QueueDelete(queue))
}
