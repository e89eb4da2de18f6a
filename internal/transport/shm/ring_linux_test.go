package shm

import (
	"bytes"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
)

func TestAFrameWithABadLengthLosesItsSender(t *testing.T) {
	for _, length := range []uint32{MinRingSize/4 + 1, math.MaxInt32 + 1, math.MaxUint32} {
		t.Run(fmt.Sprint(length), func(t *testing.T) {
			lower, higher := pair(t)
			higher.send(1, nil)
			higher.send(2, nil)
			atomic.StoreUint32(&lower.link.in.peek().Length, length)
			if _, _, ok := lower.link.Expect(1, 2, 3, 0, nil); ok {
				t.Error("Expect took the frame")
			}
			lower.loses("a frame longer than")
		})
	}
}

func TestAPollEndsWithAStream(t *testing.T) {
	lower, higher := pair(t)
	for _, meta := range []uint64{1, 1, 1 | transport.Stream, 1 | transport.Stream, 1} {
		lower.link.Send(transport.Header{Meta: meta}, nil)
	}
	for len(higher.arrived) < 4 {
		higher.port.Poll()
	}
	if len(higher.arrived) > 4 {
		t.Error("the frame after a stream came in the same poll as its end")
	}
}

// In a ping-pong the slots are hardly used, and so keep stamps that come round again.
func TestStampsWrapRound(t *testing.T) {
	lower, higher := pair(t)
	rounds := uint64(len(lower.link.slots)+1) * slotEvery
	for _, s := range []*side{lower, higher} {
		s.link.stamp -= uint32(2 * rounds)
		s.link.in.stamp -= uint32(2 * rounds)
	}
	for n := range rounds + 100 {
		lower.send(n, nil)
		higher.receive(n, nil)
		higher.send(n, nil)
		if lower.receive(n, nil); lower.link.in.ready() || higher.link.in.ready() {
			t.Fatalf("an old frame passes for the one with stamp %d", higher.link.stamp)
		}
	}
	if lower.link.stamp > 1000 {
		t.Errorf("the stamps have not wrapped: the next is %d", lower.link.stamp)
	}
}

func TestExpectTakesOnlyTheFrameNamed(t *testing.T) {
	lower, higher := pair(t)
	if _, _, ok := higher.link.Expect(1, 2, 3, 10, nil); ok {
		t.Fatal("took a frame from an empty ring")
	}
	h := numbered(7)
	h.Meta |= transport.More
	lower.link.Send(h, []byte("seven"))
	for _, other := range [][3]uint64{{9, 2, 3}, {1, 9, 3}, {1, 2, 9}} {
		if _, _, ok := higher.link.Expect(other[0], other[1], other[2], 0, nil); ok {
			t.Fatalf("took the frame for %v", other)
		}
	}
	if c, payload, ok := higher.link.Expect(1, 2, 3, 0, nil); !ok || c != 7 || string(payload) != "seven" {
		t.Errorf("got %d, %q, %v", c, payload, ok)
	}
	if higher.port.Poll(); len(higher.arrived) > 0 {
		t.Error("the frame was also delivered")
	}
}

// Only a poll gives room back, so Expect must leave it the frames after which that is due.
func TestExpectKeepsOrderAndRoom(t *testing.T) {
	lower, higher := pair(t)
	taken := 0
	for n := range uint64(2000) {
		from, to := lower, higher
		if n%7 > 4 {
			from, to = to, from
		}
		sent := bytes.Repeat([]byte{byte(n)}, []int{0, inlineSize, inlineSize + 1, 500, transport.MinPayload}[n%5])
		if !from.link.Send(numbered(n), sent) {
			t.Fatalf("no room for frame %d in an empty ring", n)
		}
		c, payload, ok := to.link.Expect(1, 2, 3, 0, nil)
		if !ok {
			to.receive(n, sent)
		} else if taken++; c != n || !bytes.Equal(payload, sent) {
			t.Fatalf("frame %d came as %d, with %d of %d bytes", n, c, len(payload), len(sent))
		}
	}
	if taken < 500 {
		t.Errorf("Expect took only %d frames", taken)
	}
}

func TestReplyNeedsABoxAndSharesIt(t *testing.T) {
	lower, higher := pair(t)
	reply := func(from *link, number uint64, text string) []byte {
		shared, _ := from.Reply(numbered(number), []byte(text))
		return shared
	}
	if reply(higher.link, 9, "none") != nil {
		t.Fatal("replied without a box")
	}
	first, claim := lower.link.Reply(numbered(1), []byte("one"))
	second := reply(lower.link, 2, "two")
	if string(first) != "one" || string(second) != "two" || reply(lower.link, 9, "none") != nil {
		t.Fatalf("two boxes should take two replies and no more; they hold %q and %q", first, second)
	}
	lower.send(3, []byte("in a slot"))
	copy(second, "TWO")
	higher.receive(1, []byte("one"))
	higher.receive(2, []byte("TWO"))
	higher.receive(3, []byte("in a slot"))
	if *claim = 7; *higher.link.Claim() != 7 {
		t.Error("the two sides have different claim words")
	}
	if reply(higher.link, 4, "four") == nil || string(second) != "fou" {
		t.Fatalf("the answer did not go in the box that came last, which holds %q", second)
	}
	lower.receive(4, []byte("four"))
}

func TestExactlyOneOfTakeAndReclaimWins(t *testing.T) {
	lower, higher := pair(t)
	data := []byte("lent")
	var stale transport.CMAHandle
	for round := range 3000 {
		loan, ok := lower.link.Lend(data)
		if !ok || round > 0 && higher.link.Take(stale) {
			t.Fatalf("round %d: no loan was made, or the last one's ticket took it", round)
		}
		var taken, reclaimed bool
		take, reclaim := func() { taken = higher.link.Take(loan) }, func() { reclaimed = lower.link.Reclaim(loan) }
		switch round % 3 {
		case 0:
			take()
			reclaim()
		case 1:
			reclaim()
			take()
		default:
			var both sync.WaitGroup
			both.Go(take)
			both.Go(reclaim)
			both.Wait()
		}
		if stale = loan; taken == reclaimed || round%3 < 2 && taken != (round%3 == 0) {
			t.Fatalf("round %d: taken %v, reclaimed %v", round, taken, reclaimed)
		}
	}
}

func TestLoansRunOutAndComeBack(t *testing.T) {
	lower, _ := pair(t)
	data := []byte("lent")
	var out []transport.CMAHandle
	for range loans + 1 {
		if loan, ok := lower.link.Lend(data); ok {
			out = append(out, loan)
		}
	}
	if uint64(len(out)) != loans || !lower.link.Reclaim(out[5]) {
		t.Fatalf("made %d loans of %d, or could not reclaim one", len(out), loans)
	}
	if again, ok := lower.link.Lend(data); !ok || again.Ticket == out[5].Ticket {
		t.Errorf("the next loan is %v, %v, after %v", again, ok, out[5])
	}
}
