package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestPiecesArriveWholeEitherWay(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, forMemory := range []bool{true, false} {
		var w pieceWriter
		for i := range 200 {
			w.vote(forMemory)
			w.wait, w.due, w.usual = i%3/2, 0, float32(i%3) // the piece before a trial, a trial, and any other
			piece, dst := make([]byte, minPiece+i), make([]byte, 2*minPiece)
			_, _ = random.Read(piece)
			w.write(dst[i:], piece)
			if !bytes.Equal(dst[i:][:len(piece)], piece) || bytes.Count(dst, []byte{0})-bytes.Count(piece, []byte{0}) != len(dst)-len(piece) {
				t.Fatalf("a piece of %d bytes at offset %d was spoilt, or went beyond its place", len(piece), i)
			}
		}
	}
}

func TestOneStrayTrialChangesNothing(t *testing.T) {
	var w pieceWriter
	for i, step := range []struct{ vote, pastCache bool }{
		{false, false}, {true, false}, {false, false}, {true, false}, {true, true},
		{true, true}, {true, true}, {false, true}, {true, true}, {false, true}, {false, false},
	} {
		if w.vote(step.vote); w.lead > 0 != step.pastCache {
			t.Fatalf("after trial %d the lead is %d", i, w.lead)
		}
	}
}
