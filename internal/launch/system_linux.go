package launch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// childAttributes put a child in a process group of its own, and kill it when the thread that starts it ends.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// armLifeline has the kernel kill a process group when the last writer of a pipe goes, however that ends. Unlike the
// parent-death signal, this reaches a rank's children too. The group must keep the read end open.
func armLifeline(readEnd *os.File, group int) error {
	fd := readEnd.Fd()
	_, signalErr := unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGKILL))
	_, ownerErr := unix.FcntlInt(fd, unix.F_SETOWN, -group)
	_, asyncErr := unix.FcntlInt(fd, unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(signalErr, ownerErr, asyncErr)
}

// allowedCores lists the hardware threads that this process may use, by core, with each socket's cores together.
func allowedCores() [][]int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return nil
	}
	type core struct{ socket, firstThread int }
	threads := map[core][]int{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if allowed.IsSet(cpu) {
			c := core{topology(cpu, "physical_package_id", 0), topology(cpu, "thread_siblings_list", cpu)}
			threads[c] = append(threads[c], cpu)
			left--
		}
	}
	var cores [][]int
	for _, c := range slices.SortedFunc(maps.Keys(threads), func(a, b core) int {
		return cmp.Or(a.socket-b.socket, a.firstThread-b.firstThread)
	}) {
		cores = append(cores, threads[c])
	}
	return cores
}

// topology returns the first number in one of the kernel's files about a processor.
func topology(cpu int, file string, otherwise int) (n int) {
	text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, file)) // a sandbox may hide it
	if _, err := fmt.Sscanf(string(text), "%d", &n); err != nil {
		return otherwise
	}
	return n
}

// withAffinity binds the calling thread, which must be locked, while it starts a child. The child is thus bound before
// its runtime counts processors or makes threads.
func withAffinity(cpus []int, start func() error) error {
	if cpus == nil {
		return start()
	}
	var before, during unix.CPUSet
	for _, cpu := range cpus {
		during.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &during)); err != nil {
		return fmt.Errorf("binding to processors %v failed (%s), so try --bind none", cpus, err.Error())
	}
	defer func() { _ = unix.SchedSetaffinity(0, &before) }() // a thread that stays bound does no harm
	return start()
}

// reserveDescriptors grows the descriptor table in one step. Left to itself the kernel doubles it again and again,
// and each time holds up a process with threads for an RCU grace period, which is 10 ms or more.
func reserveDescriptors(n int) {
	const initialTable = 64
	if n <= initialTable {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, n); err == nil {
		_ = unix.Close(fd) // the table stays
	}
}

// withBlocked blocks signals on the calling thread, which must be locked, while it starts a child that inherits that.
func withBlocked(set signalSet, start func() error) error {
	var during, before unix.Sigset_t
	during.Val[0] = uint64(set) >> 1
	if set != 0 && unix.PthreadSigmask(unix.SIG_BLOCK, &during, &before) == nil {
		defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	}
	return start()
}

// watchProcess returns a function that waits until a process has ended, or nil before Linux 5.3.
func watchProcess(pid int) (await func()) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return func() {}
	} else if err != nil {
		return nil
	}
	file, err := pmi.Open(fd)
	if err != nil {
		return nil
	}
	return func() {
		defer file.Close()
		raw, _ := file.SyscallConn() // fails only for nil
		_ = raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0
		})
	}
}

// hangUp has reading end after what has come so far.
func hangUp(socket *net.UnixConn) { _ = socket.CloseRead() }

const (
	canLeaveTerminal = true
	ioctlUnread      = unix.TIOCINQ
)

// openTerminal returns both ends of a terminal that passes output on unchanged, or nil.
func openTerminal(size screenSize) (ours, theirs *os.File) {
	ours, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil
	}
	var number uint32
	withDescriptor(ours, func(fd int) {
		var modes *unix.Termios
		if modes, err = unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
			return
		}
		modes.Oflag &^= unix.OPOST
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		err = errors.Join(err, unix.IoctlSetTermios(fd, unix.TCSETS, modes), unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0),
			unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns}))
	})
	if err == nil {
		theirs, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		_ = ours.Close()
		return nil, nil
	}
	return ours, theirs
}

// peekPipe copies what a pipe holds, and leaves it there.
var peekPipe = func(from *os.File, p []byte) (int, error) {
	var scratch [2]int
	err := unix.Pipe2(scratch[:], unix.O_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(scratch[0])
	withDescriptor(from, func(fd int) { _, err = unix.Tee(fd, scratch[1], len(p), 0) })
	if err := errors.Join(err, unix.Close(scratch[1])); err != nil {
		return 0, err
	}
	return unix.Read(scratch[0], p)
}
