package launch

import (
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/yonder-hpc/yonder/internal/base/secure"
)

// agentCommand returns what starts a host's agent. It holds nothing of the job's: the arguments and variables travel on
// its standard input. Since srun carries that in clear, there it comes with the launcher's identity for TLS.
func agentCommand(config Config, host string) (*exec.Cmd, *secure.Identity, error) {
	const script = `test -x "$0" && exec "$0" ` + AgentCommand + ` "$@"; exec yonder ` + AgentCommand + ` "$@"`
	self, _ := os.Executable() // without it, PATH decides
	agent := cmp.Or(config.Agent, self, "yonder")
	if config.Srun {
		identity, err := secure.NewIdentity()
		if err != nil {
			return nil, nil, err
		}
		// One task with all that the job has on the node. Slurm would hold back output that does not end in a newline.
		return exec.Command("srun", "--nodelist="+host, "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--whole", "--overlap",
			"--cpu-bind=none", "--mpi=none", "--unbuffered", "--quiet", "sh", "-c", script, agent, hex.EncodeToString(identity.Pin[:])), identity, nil
	}
	ssh := config.SSH
	if len(ssh) == 0 {
		ssh = []string{"ssh"}
	}
	// Any login shell, csh and fish too, can run sh with quoted words. Of two settings ssh takes the first, so the user's win.
	return exec.Command(ssh[0], slices.Concat(ssh[1:], []string{
		"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "--", host, "exec sh -c " + shellQuote(script) + " " + shellQuote(agent),
	})...), nil, nil
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// A duplex is a pair of streams, and as much of a connection as TLS uses.
type duplex struct {
	net.Conn
	from io.Reader
	to   io.Writer
}

func (d duplex) Read(p []byte) (int, error)  { return d.from.Read(p) }
func (d duplex) Write(p []byte) (int, error) { return d.to.Write(p) }

// agentProtocol has no use for a version, which the greeting has settled.
var agentProtocol = secure.Protocol{Name: "agent"}

func callSecurely(conn duplex, identity *secure.Identity) (io.ReadWriter, error) {
	if err := agentProtocol.Expect(conn); err != nil {
		return nil, err
	}
	return identity.Call(conn, false)
}

// answerSecurely takes orders only from the launcher whose key is pinned on the agent's command line.
func answerSecurely(conn duplex, pin string) (io.ReadWriter, error) {
	identity, err := secure.NewIdentity()
	if err != nil {
		return nil, err
	}
	tls, err := identity.Answer(conn, agentProtocol)
	if err != nil {
		return nil, err
	}
	if peer := tls.Peer(); hex.EncodeToString(peer[:]) != pin {
		return nil, errors.New("it has another key than the one that started this agent")
	}
	return tls, nil
}
