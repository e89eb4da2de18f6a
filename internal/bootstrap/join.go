package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// MaxRanks bounds a job.
const MaxRanks = settings.MaxRanks

// A process is started once, by one launcher, whatever number of jobs it joins. That is the only global state here.
var process struct {
	sync.Mutex
	join joiner
}

// A joiner joins the next job of a launcher that has been found.
type joiner func(ctx context.Context, hooks Hooks, network Network, timeout time.Duration) (*session, error)

// A launcher is one way of being started.
type launcher struct {
	name  string
	signs []string // it is present if one of these variables is set
	marks []string // further variables that tell one start from another
	open  func(ctx context.Context) (joiner, error)
}

const (
	namePlain   = "plain variables"
	namePMI1    = "PMI-1"
	withoutPMIx = "start it with srun --mpi=pmi2, mpiexec.hydra or yonder run"
)

// launchers are in order of precedence: the more deliberate first, since a scheduler's variables reach everything that
// runs inside its job. An open that returns nil passes on to the next.
func launchers() []launcher {
	list := strings.Fields
	all := []launcher{
		{namePlain, list("YONDER_RANK YONDER_SIZE YONDER_ROOT"), nil, openPlain},
		{namePMI1, list("PMI_FD"), list("PMI_RANK PMI_SIZE " + pmi.ExtensionVariable), openInherited},
		{"PMIx", list("PMIX_NAMESPACE"), list("PMIX_RANK"), openPMIx},
		{"PMI on a port", list("PMI_PORT"), list("PMI_ID"), refusePort},
	}
	for _, m := range mutes {
		all = append(all, m.launcher())
	}
	return all
}

func refusePort(context.Context) (joiner, error) {
	return nil, errors.New("the launcher offers PMI in PMI_PORT, and not in PMI_FD: drop mpiexec's -pmi-port, or " + withoutPMIx)
}

// Launcher names the launcher whose variables are in this process's environment, or returns "".
func Launcher() string {
	for _, l := range launchers() {
		if l.present() {
			return l.name
		}
	}
	return ""
}

func (l launcher) present() bool {
	return slices.ContainsFunc(l.signs, func(name string) bool { return os.Getenv(name) != "" })
}

// Join finds the launcher from the environment, and joins its next job: the k-th calls of all ranks belong together.
// Without a launcher the job has one rank, as it has in any process that a rank starts after joining.
func Join(ctx context.Context, hooks Hooks, network Network) (Session, error) {
	s, err := join(ctx, hooks, network)
	if err != nil {
		return nil, fmt.Errorf("start-up: %w", fault.Otherwise(fault.ErrRankFailed, err))
	}
	s.key = []byte(settings.Secret.Text())
	return s, nil
}

func join(ctx context.Context, hooks Hooks, network Network) (*session, error) {
	timeout, err := StartTimeout()
	if err != nil {
		return nil, err
	}
	process.Lock()
	defer process.Unlock()
	if process.join == nil {
		ctx, cancel := withTimeout(ctx, timeout, "the launcher does not answer")
		defer cancel()
		if process.join, err = findLauncher(ctx); err != nil {
			return nil, fault.Otherwise(fault.ErrInvalid, err)
		}
	}
	if process.join == nil {
		return InProcess(1)[0].(*session), nil
	}
	return process.join(ctx, hooks, network, timeout)
}

// StartTimeout is how long a rank waits for the others.
func StartTimeout() (time.Duration, error) { return settings.StartTimeout.Get() }

// findLauncher returns nil if there is none.
func findLauncher(ctx context.Context) (joiner, error) {
	claimed := strings.Fields(settings.Claimed.Text())
	shell := slurmShell()
	var found joiner
	var present []string
	for _, l := range launchers() {
		if !l.present() {
			continue
		}
		id := l.fingerprint(os.Getenv)
		present = append(present, id)
		// A launcher that a rank has started may repeat its parent's variables, but it passes a socket of its own.
		fresh := !slices.Contains(claimed, id) || l.name == namePMI1 && hasInheritedSocket()
		theShells := shell != nil && l.name != namePlain && id == l.fingerprint(func(name string) string { return shell[name] })
		// Open MPI passes on the PMI_FD of a launcher that started it, but not the socket.
		stale := l.name == namePMI1 && os.Getenv("PMIX_NAMESPACE") != "" && !hasInheritedSocket()
		if found == nil && fresh && !theShells && !stale {
			var err error
			if found, err = l.open(ctx); err != nil {
				return nil, err
			}
		}
	}
	if found == nil {
		return nil, nil
	}
	return found, os.Setenv(settings.Claimed.Name, strings.Join(present, " "))
}

func (l launcher) fingerprint(getenv func(string) string) string {
	hash := fnv.New64a()
	for _, name := range slices.Concat(l.signs, l.marks) {
		hash.Write([]byte(name + "=" + getenv(name) + "\x00"))
	}
	return strconv.FormatUint(hash.Sum64(), 36)
}

// hasInheritedSocket tells a socket in PMI_FD from one that this process opened, which would be closed on exec.
func hasInheritedSocket() bool {
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err != nil {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return false
	}
	_, err = pmi.SocketID(fd)
	return err == nil
}

// openInherited talks to the launcher behind PMI_FD.
func openInherited(ctx context.Context) (joiner, error) {
	rank, size, err := rankAndSize("PMI_RANK", "PMI_SIZE")
	if err != nil {
		return nil, err
	}
	fd, err := number("PMI_FD", 0, 1<<30)
	if err != nil {
		return nil, err
	}
	if door := openSideDoor(rank, size); door != nil {
		return door, nil
	}
	id, err := pmi.SocketID(fd)
	if err != nil {
		return nil, fmt.Errorf("PMI_FD is %d, which is not the launcher's socket (%w): "+
			"a wrapper between the launcher and this program must keep that descriptor open", fd, err)
	}
	unix.CloseOnExec(fd)

	if version, advertised, _ := strings.Cut(os.Getenv(pmi.ExtensionVariable), ":"); advertised == id && version == pmi.Version {
		// An MPI library in this process would close the original when it finalizes.
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return nil, fmt.Errorf("copying PMI_FD: %w", err)
		}
		return extendedJoiner(fd, rank, size), nil
	}

	l, err := linkToLauncher(fd, Hooks{})
	if err != nil {
		return nil, err
	}
	client, err := openPMI1(ctx, l, rank)
	if err != nil {
		return nil, fmt.Errorf("PMI-1: %w", errors.Join(err, l.close()))
	}
	return storeJoiner(namePMI1, client, rank, size), nil
}

func storeJoiner(name string, s store, rank, size int) joiner {
	shared := &sharedStore{name: name, size: size, store: s}
	return func(_ context.Context, _ Hooks, _ Network, timeout time.Duration) (*session, error) {
		via, err := shared.join(timeout)
		return &session{rank: rank, size: size, via: via}, err
	}
}

func rankAndSize(rankVariable, sizeVariable string) (rank, size int, err error) {
	if size, err = number(sizeVariable, 1, MaxRanks); err == nil {
		rank, err = number(rankVariable, 0, size-1)
	}
	return rank, size, err
}

func number(variable string, least, most int) (int, error) {
	return settings.Number(least, most).Parse(variable, os.Getenv(variable))
}
