package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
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
	// launcherRank stands for the launcher as a source of output.
	launcherRank = -1
)

// copyLines hands on what a pipe delivers, in whole lines if asked, until it ends or its deadline passes. The slice
// is deliver's only during the call.
func copyLines(from *os.File, whole bool, deliver func([]byte)) {
	pending := bytes.NewBuffer(make([]byte, 0, 4096))
	for {
		pending.Grow(4096)
		fresh := pending.AvailableBuffer()
		n, err := from.Read(fresh[:cap(fresh)])
		pending.Write(fresh[:n])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			pending.Write(drain(from)) // a slow consumer must not cost the rank its last lines
		}

		ready := pending.Len()
		if whole && err == nil && ready < maxLine {
			if ready = bytes.LastIndexByte(fresh[:n], '\n') + 1; ready > 0 {
				ready += pending.Len() - n
			}
		}
		if ready > 0 {
			deliver(pending.Next(ready))
		}
		if err != nil {
			return
		}
		if n == cap(fresh) {
			pending.Grow(64 << 10) // a talkative rank
		}
	}
}

// drain returns what a pipe holds, without waiting for more.
func drain(from *os.File) []byte {
	raw, err := from.SyscallConn()
	if err != nil {
		return nil
	}
	held, n := make([]byte, maxPipe), 0
	_ = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), held) }) // any failure means that there is nothing
	return held[:max(n, 0)]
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
	_, err := o.writers[from.stream].Write(text)
	return err
}

// terminalGroup returns the foreground process group, if the file is our terminal.
func terminalGroup(file *os.File) (group int, ok bool) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, false
	}
	_ = raw.Control(func(fd uintptr) { // ok stays false on failure
		group, err = unix.IoctlGetInt(int(fd), unix.TIOCGPGRP)
		ok = err == nil
	})
	return group, ok
}

// awaitTyping returns true once a terminal can be read without harm: a background job that reads it is stopped.
func awaitTyping(terminal *os.File, done <-chan struct{}) bool {
	const interval = 200 * time.Millisecond
	for pause := time.Duration(0); ; {
		select {
		case <-done:
			return false
		case <-time.After(pause):
		}
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(terminal.Fd()), Events: unix.POLLIN}}, int(interval.Milliseconds()))
		if pause = 0; n > 0 {
			if group, ok := terminalGroup(terminal); !ok || group == unix.Getpgrp() {
				return true
			}
			pause = interval
		}
	}
}
