package memory

import (
	"fmt"
	"math"
	"os"

	"github.com/yonder-hpc/yonder/internal/base/cgroup"
	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// unchecked is the largest request that is not worth the cost of asking the kernel what is available.
const unchecked = 1 << 20

// A Need is a request, with the bytes left on its machine and in the tightest of its control groups. The kernel grants
// shared memory of any size and kills later, so callers look here first. It is plain data, for ranks to share.
type Need struct {
	Size    int
	machine int
	groups  [3]cgroup.Limit
}

// NeedOf returns this process's need of size bytes.
func NeedOf(size int) Need {
	n := Need{Size: size, machine: math.MaxInt}
	for i := range n.groups {
		n.groups[i].Amount = math.MaxInt
	}
	if size > unchecked {
		root := os.DirFS("/")
		if bytes, ok := machineAvailable(root); ok {
			n.machine = bytes
		}
		copy(n.groups[:], cgroup.Memory(root))
	}
	return n
}

// Available returns how many more bytes this process can use.
func Available() int {
	n := NeedOf(math.MaxInt)
	return min(n.machine, n.groups[0].Amount)
}

// CheckAll returns an error that wraps fault.ErrNoMemory if the ranks that share a machine, or a control group, need
// more than it has. machine is equal for ranks on one.
func CheckAll(needs []Need, machine func(rank int) int) error {
	type pool struct {
		machine int
		group   uint64
		whole   bool
	}
	type balance struct{ asked, available int }
	pools := map[pool]balance{}
	each := func(f func(rank int, p pool, available int)) {
		for rank, n := range needs {
			f(rank, pool{machine(rank), 0, true}, n.machine)
			for _, g := range n.groups {
				if g.Amount != math.MaxInt {
					f(rank, pool{machine(rank), g.Group, false}, g.Amount)
				}
			}
		}
	}
	each(func(rank int, p pool, available int) {
		b, known := pools[p]
		if known {
			available = min(available, b.available)
		}
		pools[p] = balance{b.asked + min(needs[rank].Size, math.MaxInt-b.asked), available}
	})
	var err error
	each(func(rank int, p pool, _ int) {
		b, where := pools[p], "in the control group"
		if p.whole {
			where = "on the machine"
		}
		switch {
		case err != nil || b.asked <= b.available:
		case len(needs) == 1:
			err = fault.New(fault.ErrNoMemory, "%s of memory were asked for, and %s are available %s", Size(b.asked), Size(b.available), where)
		default:
			err = fault.New(fault.ErrNoMemory, "the members %s of rank %d ask for %s in all, and %s are available",
				where, rank, Size(b.asked), Size(b.available))
		}
	})
	return err
}

// Check is CheckAll for this process alone.
func Check(size int) error {
	if size <= unchecked {
		return nil
	}
	return CheckAll([]Need{NeedOf(size)}, func(int) int { return 0 })
}

// Size prints a number of bytes for people.
func Size(bytes int) string {
	value, unit := float64(bytes), -1
	for ; value >= 1024 && unit < 5; unit++ {
		value /= 1024
	}
	if unit < 0 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
