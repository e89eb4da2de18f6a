package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/launch"
)

// allocation returns the nodes of the Slurm job that this command runs in, with a slot for each task. It returns none to
// a command that is itself one of a launcher's many processes, since that has only its share.
func allocation() ([]launch.Host, error) {
	nodes := cmp.Or(os.Getenv("SLURM_JOB_NODELIST"), os.Getenv("SLURM_NODELIST"))
	isShell := os.Getenv("SLURM_PTY_PORT") != "" || os.Getenv("SLURM_STEP_NUM_TASKS") == "1"
	if nodes == "" || os.Getenv(pmi.ExtensionVariable) != "" || bootstrap.Launcher() != "" && !isShell {
		return nil, nil
	}
	names, err := expandNodes(nodes)
	if err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST is %.80q: %w", nodes, err)
	}
	tasks := cmp.Or(os.Getenv("SLURM_TASKS_PER_NODE"), os.Getenv("SLURM_JOB_CPUS_PER_NODE"), fmt.Sprintf("1(x%d)", len(names)))
	var hosts []launch.Host
	for run := range strings.SplitSeq(tasks, ",") {
		count, repeats, _ := strings.Cut(strings.TrimSuffix(run, ")"), "(x")
		slots, slotsErr := strconv.Atoi(count)
		n, nErr := strconv.Atoi(cmp.Or(repeats, "1"))
		if slotsErr != nil || nErr != nil || n < 1 || n > len(names)-len(hosts) {
			return nil, fmt.Errorf("SLURM_TASKS_PER_NODE is %.80q, which does not fit the %d nodes of %.80s", tasks, len(names), nodes)
		}
		for _, name := range names[len(hosts):][:n] {
			if name == os.Getenv("SLURMD_NODENAME") {
				name = launch.LocalHost
			}
			hosts = append(hosts, launch.Host{Name: name, Slots: slots})
		}
	}
	return hosts, nil
}

// expandNodes undoes Slurm's shorthand, as in "gpu7,rack[1-2]n[08-10,15]".
func expandNodes(list string) (names []string, err error) {
	for stems := []string{""}; ; {
		i := strings.IndexAny(list+",", "[,")
		for k := range stems {
			stems[k] += list[:i]
		}
		if i == len(list) {
			return append(names, stems...), nil
		}
		if list[i] == ',' {
			names, stems, list = append(names, stems...), []string{""}, list[i+1:]
			continue
		}
		ranges, rest, closed := strings.Cut(list[i+1:], "]")
		var longer []string
		for _, stem := range stems {
			for span := range strings.SplitSeq(ranges, ",") {
				from, to, _ := strings.Cut(span, "-")
				first, firstErr := strconv.Atoi(from)
				last, lastErr := strconv.Atoi(cmp.Or(to, from))
				if !closed || firstErr != nil || lastErr != nil || last < first || last-first > settings.MaxRanks-len(names)-len(longer) {
					return nil, errors.New("it is not a list of nodes")
				}
				for n := range last - first + 1 {
					longer = append(longer, fmt.Sprintf("%s%0*d", stem, len(from), first+n))
				}
			}
		}
		stems, list = longer, rest
	}
}
