package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
)

type wholeFrame struct {
	header  transport.Header
	payload []byte
}

// parseAll is the format, read the plain way.
func parseAll(wire []byte) (frames []wholeFrame, broken bool) {
	for len(wire) >= prefixSize {
		word := func(i int) uint64 { return binary.LittleEndian.Uint64(wire[8*i:]) }
		if word(0) == goodbye {
			return frames, len(wire) >= 2*prefixSize
		}
		if word(0) > maxPayload {
			return frames, true
		}
		end := prefixSize + int(word(0))
		if end > len(wire) {
			break
		}
		frames = append(frames, wholeFrame{transport.Header{Meta: word(1), A: word(2), B: word(3), C: word(4)}, append([]byte{}, wire[prefixSize:end]...)})
		wire = wire[min(len(wire), (end+7)/8*8):]
	}
	return frames, false
}

// A whim cuts a stream at random, and declines and places at random.
type whim struct {
	*rand.Rand
	t       *testing.T
	wire    []byte
	placed  []byte
	partial *wholeFrame
	frames  []wholeFrame
}

func (w *whim) read(first, second []byte) (int, error) {
	if len(first) == 0 {
		w.t.Fatal("an empty read would look like the end of the stream")
	}
	if len(w.wire) == 0 {
		return 0, io.EOF
	}
	arrived := w.wire[:min(len(w.wire), w.IntN(1<<w.IntN(20)+1))]
	n := copy(first, arrived)
	n += copy(second, arrived[n:])
	w.wire = w.wire[n:]
	return n, nil
}

func (w *whim) Place(_ int, _ transport.Header, n int) []byte {
	if w.placed = nil; w.IntN(8) > 0 {
		w.placed = make([]byte, n)
	}
	return w.placed
}

func (w *whim) Deliver(_ int, h transport.Header, payload []byte) bool {
	placed := len(payload) > 0 && w.placed != nil && &payload[0] == &w.placed[0]
	if !placed && len(payload) > 0 && reflect.ValueOf(payload).Pointer()%8 != 0 {
		w.t.Fatal("a payload is not aligned")
	}
	if !placed && w.IntN(4) == 0 {
		return false
	}
	if w.partial == nil {
		w.partial = &wholeFrame{h, []byte{}}
	}
	if h.C -= uint64(len(w.partial.payload)); h != w.partial.header {
		w.t.Fatalf("a piece has the header %v, want %v", h, w.partial.header)
	}
	w.partial.payload = append(w.partial.payload, payload...)
	if !placed || len(payload) == len(w.placed) {
		w.frames, w.partial = append(w.frames, *w.partial), nil
	}
	return true
}

// FuzzDecoder decodes well-formed frames, made from the seed, followed by arbitrary bytes.
func FuzzDecoder(f *testing.F) {
	for seed := range uint64(60) {
		lengths := []uint64{0, 3, minPlaced, maxPayload + 1, goodbye}
		f.Add(seed, append(appendPrefix(nil, lengths[seed%5], transport.Header{Meta: transport.Stream}), make([]byte, seed%61)...))
	}
	f.Fuzz(func(t *testing.T, seed uint64, tail []byte) {
		w := &whim{Rand: rand.New(rand.NewPCG(seed, 0)), t: t}
		noise := rand.NewChaCha8([32]byte{})
		var encoder link
		for range w.IntN(12) {
			payload := make([]byte, w.IntN(maxPayload>>w.IntN(16)+1))
			_, _ = noise.Read(payload)
			encoder.append(transport.Header{Meta: w.Uint64(), A: w.Uint64(), B: w.Uint64(), C: w.Uint64()}, payload)
		}
		w.wire = append(bytes.Clone(encoder.out), tail...)
		want, broken := parseAll(w.wire)

		var d decoder
		var err error
		for err == nil {
			_, err = d.receive(w, w)
		}
		if errors.Is(err, errProtocol) != broken {
			t.Errorf("the stream ended with %v; broken: %v", err, broken)
		}
		if !reflect.DeepEqual(w.frames, want) {
			t.Errorf("the %d frames decoded are not the %d sent", len(w.frames), len(want))
		}
		if len(d.buffer) > maxPayload+64 {
			t.Errorf("the buffer grew to %d bytes", len(d.buffer))
		}
	})
}
