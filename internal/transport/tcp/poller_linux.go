package tcp

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxEvents = 64

// A poller tells which of a port's sockets are ready. It is level-triggered.
type poller struct {
	fd     int
	alarm  *alarm
	events [maxEvents]unix.EpollEvent
}

func newPoller(a *alarm) (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := epollControl(a.fd, unix.EPOLL_CTL_ADD, fd, unix.EPOLLONESHOT); err != nil {
		closeSocket(fd)
		return nil, err
	}
	return &poller{fd: fd, alarm: a}, nil
}

func epollControl(epoll, operation, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(epoll, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// readyEvents never blocks, so it skips the scheduler's bookkeeping.
func readyEvents(epoll int, events *[maxEvents]unix.EpollEvent) []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(events)), maxEvents, 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return events[:n]
}

func (p *poller) add(fd int) error { return epollControl(p.fd, unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN) }

// remove is needed even before a close, since a child between fork and exec keeps the socket alive.
func (p *poller) remove(fd int) { _ = epollControl(p.fd, unix.EPOLL_CTL_DEL, fd, 0) }

// watchRoom sets whether room to write makes a socket ready.
func (p *poller) watchRoom(fd int, on bool) error {
	events := uint32(unix.EPOLLIN)
	if on {
		events |= unix.EPOLLOUT
	}
	return epollControl(p.fd, unix.EPOLL_CTL_MOD, fd, events)
}

// readable appends the sockets that have data or have ended.
func (p *poller) readable(fds []int) []int {
	for _, event := range readyEvents(p.fd, &p.events) {
		if event.Events != unix.EPOLLOUT {
			fds = append(fds, int(event.Fd))
		}
	}
	return fds
}

// setAlarm sets whether the alarm rings, once, when a socket is ready.
func (p *poller) setAlarm(on bool) error {
	events := uint32(unix.EPOLLONESHOT)
	if on {
		events |= unix.EPOLLIN
	}
	return epollControl(p.alarm.fd, unix.EPOLL_CTL_MOD, p.fd, events)
}

func (p *poller) close() {
	_ = epollControl(p.alarm.fd, unix.EPOLL_CTL_DEL, p.fd, 0)
	closeSocket(p.fd)
}

// An alarm stands between the pollers and Go's netpoller. A poller whose alarm is off wakes no thread, and waiting
// for those whose alarm is on holds none.
type alarm struct {
	fd   int
	file *os.File
}

func newAlarm() (*alarm, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil { // That is what makes package os use the netpoller.
		closeSocket(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	return &alarm{fd, os.NewFile(uintptr(fd), "alarm")}, nil
}

// run reports ready pollers until stop.
func (a *alarm) run(ring func(poller int)) {
	raw, err := a.file.SyscallConn()
	if err != nil {
		return
	}
	var events [maxEvents]unix.EpollEvent
	_ = raw.Read(func(uintptr) bool { // It ends when the file is closed.
		for {
			ready := readyEvents(a.fd, &events)
			for _, event := range ready {
				ring(int(event.Fd))
			}
			if len(ready) < maxEvents {
				return false
			}
		}
	})
}

func (a *alarm) stop() { _ = a.file.Close() }
