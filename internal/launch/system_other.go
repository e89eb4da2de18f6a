//go:build !linux

package launch

import (
	"net"
	"os"
	"syscall"
	"time"
)

// Without Linux's means, nothing is bound, ranks write to pipes, and a rank
// notices the launcher's death only once it has joined a job.

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func armLifeline(*os.File, int) error { return nil }

func allowedCores() [][]int { return nil }

func withAffinity(_ []int, start func() error) error { return start() }

func reserveDescriptors(int) {}

func withBlocked(_ signalSet, start func() error) error { return start() }

func watchProcess(int) (await func()) { return nil }

// hangUp leaves a moment to read what has come, which shutting the socket down would discard.
func hangUp(socket *net.UnixConn) { _ = socket.SetReadDeadline(time.Now().Add(2 * settleTime)) }

const (
	canLeaveTerminal = false
	ioctlUnread      = 0x4004667f // FIONREAD
)

func openTerminal(screenSize) (ours, theirs *os.File) { return nil, nil }

var peekPipe func(*os.File, []byte) (int, error)
