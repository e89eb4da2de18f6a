//go:build cgo && linux

package ofi

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lookAgain is how long a port sleeps when no descriptor will tell it of what it waits for.
const lookAgain = time.Millisecond

// An alarm rings once for each time that it is set. In between, a provider's traffic wakes no thread.
type alarm struct {
	fd    int
	file  *os.File
	timer *time.Timer
	ended chan struct{}
}

func newAlarm(ring func()) (*alarm, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true)
	a := &alarm{fd: fd, file: os.NewFile(uintptr(fd), "ofi alarm"), ended: make(chan struct{})}
	raw, rawErr := a.file.SyscallConn()
	if err = errors.Join(err, rawErr); err != nil {
		return nil, errors.Join(err, a.file.Close())
	}
	a.timer = time.AfterFunc(time.Hour, ring)
	a.timer.Stop()
	go func() {
		defer close(a.ended)
		events := make([]unix.EpollEvent, 4)
		_ = raw.Read(func(uintptr) bool { // until the file closes
			if n, _ := unix.EpollWait(fd, events, 0); n != 0 {
				ring()
			}
			return false
		})
	}()
	return a, nil
}

// watch rings when fd is readable, or else soon.
func (a *alarm) watch(fd int) {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}
	if fd < 0 || unix.EpollCtl(a.fd, unix.EPOLL_CTL_MOD, fd, &event) != nil && unix.EpollCtl(a.fd, unix.EPOLL_CTL_ADD, fd, &event) != nil {
		a.soon()
	}
}

func (a *alarm) soon() { a.timer.Reset(lookAgain) }

func (a *alarm) close() error {
	a.timer.Stop()
	err := a.file.Close()
	<-a.ended
	return err
}
