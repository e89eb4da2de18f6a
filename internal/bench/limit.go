package bench

import (
	"bytes"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Path is what an operation cannot do without, and so picks the bare work to show beside its row. The zero Path
// has none.
type Path int

const (
	// OneWay is data reaching a rank that waits for it.
	OneWay Path = iota + 1
	// Remote is an access to another rank's memory, which over a network needs a reply.
	Remote
)

// A Limit is the time of a row's bare work, with no library. The zero Limit is none.
type Limit struct {
	Work        string
	Nanoseconds float64
}

func measureLimit(row Row, network bool, budget time.Duration) (Limit, error) {
	size := max(row.Bytes, wordSize)
	switch {
	case row.Path == 0:
		return Limit{}, nil
	case row.Stride != 0 && !network:
		return bareScatter(row.words(), row.Stride, budget)
	case row.Path == Remote && !network:
		return bareCopy(size, budget)
	case min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) < 2:
		return Limit{}, nil // the other limits take two spinning threads
	case row.Path == Remote:
		both, err := bareSocket(size, wordSize, budget)
		return Limit{"socket and reply", both}, err
	case network:
		both, err := bareSocket(size, size, budget)
		return Limit{"socket", both / 2}, err
	}
	line, lineErr := bareCacheLine(budget)
	copied, copyErr := bareCopy(size, budget)
	if copied.Nanoseconds > line.Nanoseconds {
		line = copied
	}
	return line, errors.Join(lineErr, copyErr)
}

// timeBare returns the nanoseconds of one iteration of run, timed as the rows are.
func timeBare(budget time.Duration, run func(n int) error) (float64, error) {
	batch := func(n int) (time.Duration, error) {
		start := time.Now()
		err := run(n)
		return time.Since(start), err
	}
	n, err := calibrate(budget, batch)
	if err != nil {
		return 0, err
	}
	return medianBatch(n, batch)
}

// bareCopy copies within one core, whose caches keep what fits. Go copies long and short slices with different
// instructions, and which are faster depends on the processor, so it tries both.
func bareCopy(size int, budget time.Duration) (Limit, error) {
	dst, src := make([]byte, size), bytes.Repeat([]byte{1}, size)
	whole, wholeErr := timeBare(budget/2, func(n int) error {
		for range n {
			copy(dst, src)
		}
		return nil
	})
	pieces, piecesErr := timeBare(budget/2, func(n int) error {
		for range n {
			for at := 0; at < size; at += kib {
				copy(dst[at:], src[at:min(at+kib, size)])
			}
		}
		return nil
	})
	return Limit{"copy", min(whole, pieces)}, errors.Join(wholeErr, piecesErr)
}

// bareScatter stores words a stride apart, within one core.
func bareScatter(words, stride int, budget time.Duration) (Limit, error) {
	dst := make([]uint64, words*stride)
	each, err := timeBare(budget, func(n int) error {
		for i := range uint64(n) {
			for at := 0; at < len(dst); at += stride {
				dst[at] = i
			}
		}
		return nil
	})
	return Limit{"strided stores", each}, err
}

// bareCacheLine passes a turn back and forth in one word.
func bareCacheLine(budget time.Duration) (Limit, error) {
	const ping, pong, stop = 0, 1, 2
	line := new(struct {
		_    [128]byte
		turn atomic.Uint64
		_    [128]byte
	})
	turn := &line.turn
	var both float64
	err := onTwoCores(func() (err error) {
		defer turn.Store(stop)
		both, err = timeBare(budget, func(n int) error {
			for range n {
				turn.Store(pong)
				for turn.Load() != ping {
					continue
				}
			}
			return nil
		})
		return err
	}, func() error {
		for {
			switch turn.Load() {
			case pong:
				turn.Store(ping)
			case stop:
				return nil
			}
		}
	})
	return Limit{"cache line", both / 2}, err
}

// onTwoCores runs two functions at once, each on a core of its own.
func onTwoCores(first, second func() error) error {
	var (
		group sync.WaitGroup
		errs  [2]error
	)
	for i, run := range []func() error{first, second} {
		group.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			defer pinThread(i)()
			errs[i] = run()
		})
	}
	group.Wait()
	return errors.Join(errs[:]...)
}
