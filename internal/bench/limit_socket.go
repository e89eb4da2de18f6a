package bench

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// bareSocket returns the nanoseconds of a request and its reply over loopback TCP, with both ends polling. It avoids
// package net, whose poller would be woken by every packet.
func bareSocket(request, reply int, budget time.Duration) (float64, error) {
	client, server, err := loopbackPair()
	if err != nil {
		return 0, err
	}
	var both float64
	err = onTwoCores(func() (err error) {
		defer unix.Close(client)
		buffer := make([]byte, max(request, reply))
		both, err = timeBare(budget, func(n int) (err error) {
			for i := 0; i < n && err == nil; i++ {
				if err = transfer(unix.Write, client, buffer[:request]); err == nil {
					err = transfer(unix.Read, client, buffer[:reply])
				}
			}
			return err
		})
		return err
	}, func() (err error) {
		defer unix.Close(server)
		buffer := make([]byte, max(request, reply))
		for err == nil {
			if err = transfer(unix.Read, server, buffer[:request]); err == nil {
				err = transfer(unix.Write, server, buffer[:reply])
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return both, err
}

func transfer(call func(int, []byte) (int, error), fd int, data []byte) error {
	for len(data) > 0 {
		n, err := call(fd, data)
		switch {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.EOF
		default:
			data = data[n:]
		}
	}
	return nil
}

// loopbackPair returns the two ends of a connection, non-blocking and undelayed.
func loopbackPair() (client, server int, err error) {
	listener, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(listener)
	if err := unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, 0, err
	}
	address, err := unix.Getsockname(listener)
	if err = errors.Join(err, unix.Listen(listener, 1)); err != nil {
		return 0, 0, err
	}
	if client, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err != nil {
		return 0, 0, err
	}
	if err = unix.Connect(client, address); err == nil {
		server, _, err = unix.Accept(listener)
	}
	if err != nil {
		return 0, 0, errors.Join(err, unix.Close(client))
	}
	for _, fd := range []int{client, server} {
		err = errors.Join(err, unix.SetNonblock(fd, true), unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	}
	if err != nil {
		return 0, 0, errors.Join(err, unix.Close(client), unix.Close(server))
	}
	return client, server, nil
}
