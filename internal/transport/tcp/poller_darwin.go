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
	events [64]unix.Kevent_t
}

func newPoller(a *alarm.Alarm) (*poller, error) {
	fd, err := unix.Kqueue()
	if err != nil {
		return nil, os.NewSyscallError("kqueue", err)
	}
	return &poller{fd: fd, alarm: a}, nil
}

func (p *poller) add(fd int) error { return alarm.Watch(p.fd, fd, unix.EVFILT_READ, true, 0) }

func (p *poller) remove(fd int) {
	_ = alarm.Watch(p.fd, fd, unix.EVFILT_READ, false, 0)
	_ = p.watchRoom(fd, false)
}

// watchRoom sets whether room to write makes a socket ready.
func (p *poller) watchRoom(fd int, on bool) error {
	return alarm.Watch(p.fd, fd, unix.EVFILT_WRITE, on, 0)
}

// readable appends the sockets that have data or have ended.
func (p *poller) readable(fds []int) []int {
	n, _ := unix.Kevent(p.fd, nil, p.events[:], &unix.Timespec{}) // If interrupted, the next Poll sees them.
	for _, event := range p.events[:max(n, 0)] {
		if event.Filter == unix.EVFILT_READ {
			fds = append(fds, int(event.Ident))
		}
	}
	return fds
}

func (p *poller) close() { closeSocket(p.fd) }
