package shm

import (
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

const (
	// minPiece is the least that is worth the choice.
	minPiece = 4 << 10
	// Trials are a settledGap apart while they agree, and a few pieces apart after one that does not.
	settledGap = time.Millisecond
	fewPieces  = 8
	// maxLead bounds the votes by which one way leads, and so how many it takes to overturn that.
	maxLead = 2
	// Memory must win by this factor, since it is also slower for the receiver to read. Once in use it must win by more,
	// because a trial of the cache then finds it cold. Measured: cores that share a cache stay below, others above.
	winToStart, winToStay = 1.8, 2.6
)

// A pieceWriter copies long data into a ring. Taking the lines back from a receiver that shares no cache with this core
// is slower than writing past the cache to memory, and otherwise faster. Which holds changes when the scheduler moves
// the two. So an occasional piece goes the other way, and its time is compared with that of the piece before.
type pieceWriter struct {
	wait  int           // pieces until the next look at the clock
	due   time.Duration // of the next trial
	lead  int           // of memory over the cache
	usual float32       // the time for a byte, before a trial
}

func (w *pieceWriter) write(dst, piece []byte) {
	if w.wait == 0 && cpu.Now() < w.due {
		w.wait = fewPieces
	}
	switch pastCache := w.lead > 0; {
	case w.wait > 0:
		w.wait--
		copyPiece(dst, piece, pastCache)
	case w.usual == 0:
		w.usual = timeCopy(dst, piece, pastCache)
	case pastCache:
		w.vote(w.usual*winToStay < timeCopy(dst, piece, false))
	default:
		w.vote(timeCopy(dst, piece, true)*winToStart < w.usual)
	}
}

func (w *pieceWriter) vote(forMemory bool) {
	lead := max(w.lead-1, 1-maxLead)
	if forMemory {
		lead = min(w.lead+1, maxLead)
	}
	if lead == w.lead {
		w.due = cpu.Now() + settledGap
	}
	w.lead, w.usual, w.wait = lead, 0, fewPieces
}

func timeCopy(dst, piece []byte, pastCache bool) float32 {
	began := cpu.Now()
	copyPiece(dst, piece, pastCache)
	return float32(cpu.Now()-began) / float32(len(piece))
}

func copyPiece(dst, piece []byte, pastCache bool) {
	if pastCache {
		kernel.CopyPastCache(dst, piece)
	} else {
		copy(dst, piece)
	}
}
