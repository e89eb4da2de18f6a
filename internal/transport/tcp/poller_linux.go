package tcp

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/transport/alarm"
)

// A poller tells which of a port's sockets are ready. It is level-triggered.
type poller struct {
	fd     int
	alarm  *alarm.Alarm
	events alarm.Events
}

func newPoller(a *alarm.Alarm) (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := a.Set(fd, false); err != nil {
		closeSocket(fd)
		return nil, err
	}
	return &poller{fd: fd, alarm: a}, nil
}

func epollControl(epoll, operation, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(epoll, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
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
	for _, event := range p.events.Ready(p.fd) {
		if event.Events != unix.EPOLLOUT {
			fds = append(fds, int(event.Fd))
		}
	}
	return fds
}

func (p *poller) close() {
	p.alarm.Forget(p.fd)
	closeSocket(p.fd)
}
