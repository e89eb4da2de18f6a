package alarm

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// An Alarm is a kqueue. It takes one thread, since a kqueue cannot be marked non-blocking for Go's netpoller.
type Alarm struct {
	fd    int
	ended chan struct{}
}

// New returns an alarm that calls ring on a goroutine of its own.
func New(ring func(fd int)) (*Alarm, error) {
	fd, err := unix.Kqueue() // A child does not inherit it.
	if err != nil {
		return nil, os.NewSyscallError("kqueue", err)
	}
	if err := Watch(fd, 0, unix.EVFILT_USER, true, 0); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	a := &Alarm{fd, make(chan struct{})}
	go func() {
		defer close(a.ended)
		var events [64]unix.Kevent_t
		for {
			n, _ := unix.Kevent(fd, nil, events[:], nil) // Only a signal makes it fail.
			for _, event := range events[:max(n, 0)] {
				if event.Filter == unix.EVFILT_USER {
					return
				}
				ring(int(event.Ident))
			}
		}
	}()
	return a, nil
}

// Set says whether to ring, once, when fd is readable.
func (a *Alarm) Set(fd int, on bool) error {
	return Watch(a.fd, fd, unix.EVFILT_READ, on, unix.EV_ONESHOT)
}

// Close returns after the last ring.
func (a *Alarm) Close() {
	_ = change(a.fd, unix.Kevent_t{Filter: unix.EVFILT_USER, Fflags: unix.NOTE_TRIGGER})
	<-a.ended
	_ = unix.Close(a.fd)
}

func change(queue int, event unix.Kevent_t) error {
	for {
		if _, err := unix.Kevent(queue, []unix.Kevent_t{event}, nil, nil); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("kevent", err)
		}
	}
}

// Watch adds a filter to a kqueue, or deletes it.
func Watch(queue, fd int, filter int16, on bool, flags uint16) error {
	if on {
		return change(queue, unix.Kevent_t{Ident: uint64(fd), Filter: filter, Flags: unix.EV_ADD | flags})
	}
	if err := change(queue, unix.Kevent_t{Ident: uint64(fd), Filter: filter, Flags: unix.EV_DELETE}); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
