package pmi

import (
	"net"

	"golang.org/x/sys/unix"
)

// LocalAddress returns the address of a Unix socket of that name. It leaves no file behind.
func LocalAddress(name string) string { return "@" + name }

// Peer returns the process and the user that made the other end of a connection. The user is -1 on failure.
func Peer(conn *net.UnixConn) (pid, user int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, -1, err
	}
	cred := &unix.Ucred{}
	if closed := raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); closed != nil {
		err = closed
	}
	if err != nil {
		return 0, -1, err
	}
	return int(cred.Pid), int(cred.Uid), nil
}
