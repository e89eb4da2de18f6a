package launch

import "slices"

// A Binding says which processors a rank may run on.
type Binding string

const (
	// BindAuto shares the allowed cores out among a machine's ranks, or else its hardware threads. If there are too
	// few of those as well, it binds nobody.
	BindAuto Binding = "auto"
	// BindCore gives each rank one core, in turn.
	BindCore Binding = "core"
	// BindNone leaves placement to the kernel.
	BindNone Binding = "none"
)

// share returns the processors for one of a machine's ranks, or nil to leave it unbound. Each of cores lists its
// hardware threads.
func (b Binding) share(cores [][]int, localRank, localRanks int) []int {
	if b == BindNone || len(cores) == 0 {
		return nil
	}
	if b == BindCore {
		return cores[localRank%len(cores)]
	}
	if localRanks <= len(cores) {
		return slices.Concat(part(cores, localRank, localRanks)...)
	}
	if threads := slices.Concat(cores...); localRanks <= len(threads) {
		return part(threads, localRank, localRanks)
	}
	return nil
}

func part[T any](all []T, i, n int) []T { return all[i*len(all)/n : (i+1)*len(all)/n] }
