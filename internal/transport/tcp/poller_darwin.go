package tcp

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const maxEvents = 64

// A poller tells which of a port's sockets are ready. It is level-triggered.
type poller struct {
	fd     int
	alarm  *alarm
	events [maxEvents]unix.Kevent_t
}

// newQueue needs no close-on-exec flag: a child does not inherit a kqueue.
func newQueue() (int, error) {
	fd, err := unix.Kqueue()
	return fd, os.NewSyscallError("kqueue", err)
}

func change(queue int, event unix.Kevent_t) error {
	for {
		if _, err := unix.Kevent(queue, []unix.Kevent_t{event}, nil, nil); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("kevent", err)
		}
	}
}

// watch adds or deletes a filter.
func watch(queue, fd int, filter int16, on bool, flags uint16) error {
	if on {
		return change(queue, unix.Kevent_t{Ident: uint64(fd), Filter: filter, Flags: unix.EV_ADD | flags})
	}
	if err := change(queue, unix.Kevent_t{Ident: uint64(fd), Filter: filter, Flags: unix.EV_DELETE}); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func newPoller(a *alarm) (*poller, error) {
	fd, err := newQueue()
	if err != nil {
		return nil, err
	}
	return &poller{fd: fd, alarm: a}, nil
}

func (p *poller) add(fd int) error { return watch(p.fd, fd, unix.EVFILT_READ, true, 0) }

func (p *poller) remove(fd int) {
	_ = watch(p.fd, fd, unix.EVFILT_READ, false, 0)
	_ = p.watchRoom(fd, false)
}

// watchRoom sets whether room to write makes a socket ready.
func (p *poller) watchRoom(fd int, on bool) error { return watch(p.fd, fd, unix.EVFILT_WRITE, on, 0) }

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

// setAlarm sets whether the alarm rings, once, when a socket is ready.
func (p *poller) setAlarm(on bool) error {
	return watch(p.alarm.fd, p.fd, unix.EVFILT_READ, on, unix.EV_ONESHOT)
}

func (p *poller) close() { closeSocket(p.fd) }

// An alarm waits for all of a transport's armed pollers. It takes one thread, since a kqueue cannot be marked
// non-blocking for Go's netpoller.
type alarm struct {
	fd int
}

func newAlarm() (*alarm, error) {
	fd, err := newQueue()
	if err != nil {
		return nil, err
	}
	if err := watch(fd, 0, unix.EVFILT_USER, true, 0); err != nil {
		closeSocket(fd)
		return nil, err
	}
	return &alarm{fd}, nil
}

// run reports ready pollers until stop.
func (a *alarm) run(ring func(poller int)) {
	defer closeSocket(a.fd)
	var events [maxEvents]unix.Kevent_t
	for {
		n, _ := unix.Kevent(a.fd, nil, events[:], nil) // Only a signal makes it fail.
		for _, event := range events[:max(n, 0)] {
			if event.Filter == unix.EVFILT_USER {
				return
			}
			ring(int(event.Ident))
		}
	}
}

func (a *alarm) stop() {
	_ = change(a.fd, unix.Kevent_t{Filter: unix.EVFILT_USER, Fflags: unix.NOTE_TRIGGER})
}
