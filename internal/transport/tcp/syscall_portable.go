//go:build !(linux && (amd64 || arm64)) || race

package tcp

import "golang.org/x/sys/unix"

// Race builds use these too: they tell the detector which bytes they touch, and that a read follows its write.

func receiveFrom(fd int, first, second []byte) (int, error) {
	return unix.Readv(fd, [][]byte{first, second})
}

func sendTo(fd int, first, second, third []byte) (int, error) {
	return unix.Writev(fd, [][]byte{first, second, third})
}
