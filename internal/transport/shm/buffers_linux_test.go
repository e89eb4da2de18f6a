package shm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

const ringOfTwoBuffers = 16 * bufferSize

func TestAnAnswerGoesInTheBufferThatCameLast(t *testing.T) {
	lower, higher := pairWith(t, ringOfTwoBuffers)
	question, answer := bytes.Repeat([]byte("?"), bufferSize), bytes.Repeat([]byte("!"), 100)
	lower.send(1, question)
	_, seen, ok := higher.link.Expect(1, 2, 3, 0, nil)
	if !ok || !bytes.Equal(seen, question) {
		t.Fatalf("the question came as %q, %v", seen, ok)
	}
	if higher.send(2, answer); !bytes.HasPrefix(seen, answer) {
		t.Error("the answer went elsewhere")
	}
	lower.receive(2, answer)
}

func TestBuffersInFlightAreNotWrittenOver(t *testing.T) {
	lower, higher := pairWith(t, ringOfTwoBuffers)
	random, sides := rand.New(rand.NewPCG(1, 2)), [2]*side{lower, higher}
	var flying [2][]uint64
	payload := func(n uint64) []byte { return bytes.Repeat([]byte{byte(n)}, int(n*997%(bufferSize+500))) }
	for n := range uint64(3000) {
		if from := random.IntN(2); len(flying[from]) < 6 && random.IntN(2) == 0 {
			sides[from].send(n, payload(n))
			flying[from] = append(flying[from], n)
		} else if len(flying[from]) > 0 {
			sides[1-from].receive(flying[from][0], payload(flying[from][0]))
			flying[from] = flying[from][1:]
		}
	}
}

func TestAFrameInAnothersBufferLosesItsSender(t *testing.T) {
	const lowers, highers, missing = 1, buffersPerRing + 1, buffersPerRing + 3
	for _, c := range [][2]uint32{{lowers, 100}, {missing, 100}, {200, 100}, {highers, bufferSize + 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			lower, higher := pairWith(t, ringOfTwoBuffers)
			higher.send(1, nil)
			atomic.StoreUint32(&lower.link.in.peek().Length, c[0]<<layout.BufferShift|c[1])
			lower.loses("a buffer that is not its own")
		})
	}
}
