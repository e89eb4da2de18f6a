package alarm

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Alarm is an epoll set within Go's netpoller, so waiting holds no thread.
type Alarm struct {
	fd    int
	file  *os.File
	ended chan struct{}
}

// New returns an alarm that calls ring on a goroutine of its own.
func New(ring func(fd int)) (*Alarm, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true) // That is what makes package os use the netpoller.
	a := &Alarm{fd, os.NewFile(uintptr(fd), "alarm"), make(chan struct{})}
	raw, rawErr := a.file.SyscallConn()
	if err = errors.Join(err, rawErr); err != nil {
		return nil, errors.Join(err, a.file.Close())
	}
	go func() {
		defer close(a.ended)
		var events Events
		_ = raw.Read(func(uintptr) bool { // It ends when the file is closed.
			for {
				ready := events.Ready(fd)
				for _, event := range ready {
					ring(int(event.Fd))
				}
				if len(ready) < len(events) {
					return false
				}
			}
		})
	}()
	return a, nil
}

// Set says whether to ring, once, when fd is readable.
func (a *Alarm) Set(fd int, on bool) error {
	event := unix.EpollEvent{Events: unix.EPOLLONESHOT, Fd: int32(fd)}
	if on {
		event.Events |= unix.EPOLLIN
	}
	err := unix.EpollCtl(a.fd, unix.EPOLL_CTL_MOD, fd, &event)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EpollCtl(a.fd, unix.EPOLL_CTL_ADD, fd, &event)
	}
	return os.NewSyscallError("epoll_ctl", err)
}

// Forget goes before closing fd, which a child between fork and exec would keep in the set.
func (a *Alarm) Forget(fd int) { _ = unix.EpollCtl(a.fd, unix.EPOLL_CTL_DEL, fd, nil) }

// Close returns after the last ring.
func (a *Alarm) Close() {
	_ = a.file.Close()
	<-a.ended
}

// Events is room for what an epoll set reports.
type Events [64]unix.EpollEvent

// Ready never blocks, so it skips the scheduler's bookkeeping.
func (e *Events) Ready(epoll int) []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(e)), uintptr(len(e)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return e[:n]
}
