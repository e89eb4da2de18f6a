package pmi

import (
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// LocalAddress returns the address of a Unix socket of that name, in the user's own temporary folder.
func LocalAddress(name string) string { return filepath.Join(os.TempDir(), name) }

// Peer returns the user that made the other end of a connection, or -1 on failure, and 0 for its process.
func Peer(conn *net.UnixConn) (pid, user int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, -1, err
	}
	cred := &unix.Xucred{}
	if closed := raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptXucred(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERCRED) }); closed != nil {
		err = closed
	}
	if err != nil {
		return 0, -1, err
	}
	return 0, int(cred.Uid), nil
}
