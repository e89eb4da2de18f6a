//go:build linux && (amd64 || arm64) && !race

package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they skip the scheduler's bookkeeping, which would wake its monitor thread.

func receiveFrom(fd int, first, second []byte) (int, error) {
	if len(second) == 0 {
		return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(first))), uintptr(len(first)), 0, 0, 0))
	}
	parts := [...]unix.Iovec{iovec(first), iovec(second)}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: uint64(len(parts))}
	return result(unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), 0))
}

func sendTo(fd int, first, second, third []byte) (int, error) {
	if len(second) == 0 {
		return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(first))), uintptr(len(first)), unix.MSG_NOSIGNAL, 0, 0))
	}
	parts := [...]unix.Iovec{iovec(first), iovec(second), iovec(third)}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: uint64(len(parts))}
	return result(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL))
}

func iovec(b []byte) unix.Iovec { return unix.Iovec{Base: unsafe.SliceData(b), Len: uint64(len(b))} }

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
