package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

type stream int

const (
	stdout stream = iota
	stderr
)

const (
	// maxLine is the longest line that stays whole.
	maxLine = 16 << 20
	// maxPipe is the most that a pipe holds, unless root has raised the limit.
	maxPipe = 1 << 20
	// promptDelay is how long an unfinished line is kept from a terminal, in case its end follows.
	promptDelay = 30 * time.Millisecond
	// launcherRank stands for the launcher as a source of output.
	launcherRank = -1
)

// A copier hands on what a process writes to a pipe or a terminal.
type copier struct {
	from   *os.File
	whole  bool          // only in whole lines
	prompt bool          // but for one that stays unfinished
	linger time.Duration // how long to wait, in all, for the children of a process that has ended
	ended  atomic.Bool
}

// end says that the process has ended.
func (c *copier) end() {
	c.ended.Store(true)
	_ = c.from.SetReadDeadline(time.Now()) // fails only once copying is over
}

// run reports whether it gave up on a writer. Time in deliver does not count, so a slow consumer loses nothing. The
// slice is deliver's only during the call.
func (c *copier) run(deliver func([]byte)) (cut bool) {
	var pending bytes.Buffer
	var due time.Time // of an unfinished line
	for waited, drained := time.Duration(0), 0; ; {
		pending.Grow(4096)
		fresh := pending.AvailableBuffer()
		n, took, err := c.read(fresh[:cap(fresh)], due)
		pending.Write(fresh[:n])
		if waited += took; waited > c.linger {
			drained += n
			cut = n == 0 && err == nil || drained > maxPipe
		}

		ready, last := pending.Len(), err != nil || cut
		if c.whole && !last && ready < maxLine {
			if i := bytes.LastIndexByte(fresh[:n], '\n'); i >= 0 {
				ready -= n - i - 1
			} else if due.IsZero() || time.Now().Before(due) || n == cap(fresh) {
				ready = 0
			}
		}
		if ready > 0 {
			deliver(pending.Next(ready))
			due = time.Time{}
		}
		if last {
			return cut
		}
		if c.prompt && pending.Len() > 0 && due.IsZero() {
			due = time.Now().Add(promptDelay)
		}
		if n == cap(fresh) {
			pending.Grow(64 << 10) // a talkative rank
		}
	}
}

// read returns nothing only if nothing has come by the deadline. It says how long it has lingered.
func (c *copier) read(p []byte, deadline time.Time) (n int, lingered time.Duration, err error) {
	_ = c.from.SetReadDeadline(deadline) // first, or it could undo the one that end sets
	began, ended, step := time.Now(), c.ended.Load(), min(c.linger+1, promptDelay)
	if ended {
		_ = c.from.SetReadDeadline(began.Add(step))
	}
	if n, err = c.from.Read(p); errors.Is(err, os.ErrDeadlineExceeded) {
		withDescriptor(c.from, func(fd int) { n, err = unix.Read(fd, p) })
		if n == 0 {
			err = io.EOF
		} else if n = max(n, 0); errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			err = nil
		}
	}
	if ended {
		lingered = min(time.Since(began), step)
	}
	return n, lingered, err
}

// output merges the streams of all ranks.
type output struct {
	label   bool
	writers [2]io.Writer
	lines   [2]*lineState // one and the same if both streams may reach one place
}

type source struct {
	rank   int
	stream stream
}

type lineState struct {
	mu     sync.Mutex
	open   bool // the last line lacks its newline
	opener source
}

func newOutput(out, errs io.Writer, label bool) *output {
	o := &output{label: label, writers: [2]io.Writer{out, errs}, lines: [2]*lineState{{}, {}}}
	if mayBeSamePlace(out, errs) {
		o.lines[stderr] = o.lines[stdout]
	}
	return o
}

func mayBeSamePlace(a, b io.Writer) bool {
	fileA, okA := a.(*os.File)
	fileB, okB := b.(*os.File)
	if !okA || !okB {
		return !okA && !okB // they may be, and cannot always be compared
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// write adds a newline only where another source's text would continue an unfinished line, so that the output of a
// rank that writes alone passes unchanged.
func (o *output) write(from source, data []byte) error {
	if o.writers[from.stream] == nil || len(data) == 0 {
		return nil
	}
	state := o.lines[from.stream]
	state.mu.Lock()
	defer state.mu.Unlock()

	continues := state.open && state.opener == from
	var text []byte
	if state.open && !continues {
		text = append(text, '\n')
	}
	for line := range bytes.Lines(data) {
		if o.label && from.rank != launcherRank && !continues {
			text = fmt.Appendf(text, "[%d] ", from.rank)
		}
		text, continues = append(text, line...), false
	}
	state.open, state.opener = data[len(data)-1] != '\n', from
	return writeAll(o.writers[from.stream], text)
}

// writeAll waits for room even if another process has made the file non-blocking, as rank 0 can a terminal that it shares.
func writeAll(w io.Writer, text []byte) error {
	for {
		n, err := w.Write(text)
		file, isFile := w.(*os.File)
		if !isFile || !errors.Is(err, unix.EAGAIN) {
			return err
		}
		text = text[n:]
		withDescriptor(file, func(fd int) { _, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1) })
	}
}

func (o *output) screens() (s screens) {
	for which, w := range o.writers {
		file, _ := w.(*os.File)
		withDescriptor(file, func(fd int) {
			if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
				s.Sizes[which] = screenSize{true, size.Row, size.Col}
			}
		})
	}
	s.Shared = s.Sizes[stdout].Terminal && o.lines[stdout] == o.lines[stderr]
	return s
}
