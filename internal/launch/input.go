package launch

import (
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// directInput returns the file that a rank 0 on this machine can read for itself, if any. Outside the terminal's
// foreground group it can do so only free of job control, and would then take what is typed for the shell.
func directInput(stdin io.Reader) *os.File {
	file, _ := stdin.(*os.File)
	if group, ok := terminalGroup(file); ok && (!canLeaveTerminal || group != unix.Getpgrp()) {
		return nil
	}
	return file
}

// An input copies the launcher's standard input to rank 0. Where it can, it only peeks, and takes no more than the rank
// turns out to read: the rest is for the shell's next command.
type input struct {
	from   io.Reader
	peek   func([]byte) (int, error)
	take   func(n int) // never blocks
	counts chan int
}

// copyInput keeps one piece in flight, so that input which rank 0 does not read never holds up other orders.
func copyInput(from io.Reader, obey func(order), done <-chan struct{}) *input {
	in := &input{from: from, take: func(int) {}, counts: make(chan int, 1)}
	if from == nil {
		obey(order{Kind: orderEndInput})
		return in
	}
	in.peek = from.Read
	file, _ := from.(*os.File)
	if info, err := file.Stat(); err == nil {
		in.preferPeeking(file, info.Mode().Type())
	}
	go func() {
		defer obey(order{Kind: orderEndInput})
		for file == nil || awaitInput(file, done) {
			piece := make([]byte, 256<<10)
			n, _ := in.peek(piece) // a failure ends the input
			if n <= 0 {
				return
			}
			obey(order{Kind: orderInput, Data: piece[:n]})
			select {
			case count := <-in.counts:
				if count < n {
					return
				}
			case <-done:
				return
			}
		}
	}()
	return in
}

func (in *input) preferPeeking(file *os.File, kind fs.FileMode) {
	discard := func(n int) { _, _ = io.CopyN(io.Discard, file, int64(min(n, unread(file)))) }
	switch {
	case kind.IsRegular():
		in.take = func(n int) { _, _ = file.Seek(int64(n), io.SeekCurrent) }
		in.peek = func(p []byte) (int, error) {
			at, err := file.Seek(0, io.SeekCurrent)
			if err != nil {
				return 0, err
			}
			return file.ReadAt(p, at)
		}
	case kind == fs.ModeSocket:
		in.take = discard
		in.peek = func(p []byte) (n int, err error) {
			withDescriptor(file, func(fd int) { n, _, err = unix.Recvfrom(fd, p, unix.MSG_PEEK) })
			return n, err
		}
	case kind == fs.ModeNamedPipe && peekPipe != nil:
		in.take, in.peek = discard, func(p []byte) (int, error) { return peekPipe(file, p) }
	}
}

// taken acts on an eventInputTaken. The coordinator calls it, so the job cannot end first.
func (in *input) taken(count int) {
	in.take(count)
	select {
	case in.counts <- count:
	default:
	}
}

// awaitInput returns true once a file can be read at once and without harm: a background job that reads its terminal
// is stopped.
func awaitInput(file *os.File, done <-chan struct{}) bool {
	const interval = 200 * time.Millisecond
	for pause := time.Duration(0); ; {
		select {
		case <-done:
			return false
		case <-time.After(pause):
		}
		n := 1 // a file that is closed can be read at once
		withDescriptor(file, func(fd int) {
			n, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(interval.Milliseconds()))
		})
		if pause = 0; n > 0 {
			if group, ok := terminalGroup(file); !ok || group == unix.Getpgrp() {
				return true
			}
			pause = interval
		}
	}
}

// feed gives rank 0 a piece of input, and returns how much of it the rank has read once it has read all or ended.
func feed(pipe *os.File, piece []byte, ended <-chan struct{}) int {
	n, err := pipe.Write(piece)
	// Linux wakes a writer when there is room, but not when the pipe is empty.
	for pause := 50 * time.Microsecond; err == nil && unread(pipe) > 0; pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-ended:
			err = os.ErrProcessDone
		case <-time.After(pause):
		}
	}
	return n - unread(pipe)
}

// unread returns the number of bytes in a pipe or a socket.
func unread(file *os.File) (n int) {
	withDescriptor(file, func(fd int) { n, _ = unix.IoctlGetInt(fd, ioctlUnread) })
	return n
}

// terminalGroup returns the foreground process group, if the file is our terminal.
func terminalGroup(file *os.File) (group int, ok bool) {
	withDescriptor(file, func(fd int) {
		var err error
		group, err = unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		ok = err == nil
	})
	return group, ok
}
