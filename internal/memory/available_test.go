package memory

import (
	"errors"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/base/cgroup"
	"github.com/yonder-hpc/yonder/internal/base/fault"
)

func TestEachLimitCountsTheRanksThatShareIt(t *testing.T) {
	need := func(machine int, groups ...cgroup.Limit) Need {
		n := NeedOf(200)
		n.machine = machine
		copy(n.groups[:], groups)
		return n
	}
	a, b, parent := cgroup.Limit{Group: 1, Amount: 300}, cgroup.Limit{Group: 2, Amount: 300}, cgroup.Limit{Group: 3, Amount: 350}
	for name, c := range map[string]struct {
		needs    []Need
		machines int
		want     string
	}{
		"a group each":               {[]Need{need(1000, a), need(1000, b)}, 1, ""},
		"one group":                  {[]Need{need(1000, a), need(1000, a)}, 1, "control group of rank 0 ask for 400"},
		"a parent":                   {[]Need{need(1000, a, parent), need(1000, b, parent)}, 1, "350 bytes are available"},
		"one machine":                {[]Need{need(399, a), need(1000, b)}, 1, "machine of rank 0"},
		"alike on separate machines": {[]Need{need(300, a), need(300, a)}, 2, ""},
	} {
		err := CheckAll(c.needs, func(rank int) int { return rank % c.machines })
		if (err == nil) != (c.want == "") || err != nil && (!errors.Is(err, fault.ErrNoMemory) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
