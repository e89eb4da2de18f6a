// Package survey finds out what this machine offers the library, for `yonder info`.
package survey

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
)

// A Section is a group of facts.
type Section struct {
	Title string
	Facts []Fact
}

// A Fact is what was found, or why nothing was.
type Fact struct{ Name, Finding string }

// Machine looks at this machine. It sends nothing over the network.
func Machine() []Section {
	return []Section{
		{"Transports", append(sharedMemory(), Fact{"tcp", finding(interfaces())}, fabric())},
		{"Launchers", []Fact{
			{"started by", cmp.Or(bootstrap.Launcher(), "none: a program started from here has one rank")},
			{"PMI-1", "built in, for yonder run, mpiexec.hydra and srun --mpi=pmi2"},
			{"PMIx", finding(bootstrap.ProbePMIx())},
			program("ssh"), program("srun"), program("mpiexec.hydra"), program("mpirun"),
		}},
		{"Limits", append([]Fact{
			{"processors", strconv.Itoa(runtime.NumCPU())},
			{"open files", finding(openFiles())},
			{"start-up time", finding(bootstrap.StartTimeout())},
		}, memoryLimits()...)},
	}
}

// fabric loads libfabric, which opens no connection.
func fabric() Fact {
	version, providers, err := ofi.Providers()
	hardware := "no RDMA device, so auto uses tcp"
	if ofi.HardwarePresent() {
		hardware = "an RDMA device is active"
	}
	list := cmp.Or(strings.Join(providers, " "), "none")
	return Fact{"ofi", finding(fmt.Sprintf("libfabric %s, providers %s (%s)", version, list, hardware), err)}
}

func finding[T any](found T, err error) string {
	if err != nil {
		return "missing: " + err.Error()
	}
	return fmt.Sprint(found)
}

func program(name string) Fact {
	path, _ := exec.LookPath(name) // the cause is always the same
	return Fact{name, cmp.Or(path, "missing: not in PATH")}
}

func openFiles() (uint64, error) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return limit.Cur, err
}

func interfaces() (string, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	var found []string
	for _, device := range devices {
		addresses, err := device.Addrs()
		if err != nil {
			return "", err
		}
		if device.Flags&net.FlagUp != 0 && len(addresses) > 0 {
			found = append(found, fmt.Sprint(device.Name, " ", addresses))
		}
	}
	return cmp.Or(strings.Join(found, ", "), "no interface is up"), nil
}
