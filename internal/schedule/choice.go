package schedule

// Every threshold. The lengths are in bytes, and follow from a message costing about 100 ns plus 10 GB/s within a
// machine, and 6 µs between machines. No choice may depend on InPlace or Fold, or on which member makes it.
const (
	maxPending = 32 // sends and receives between two Waits

	// From these lengths, saving bytes pays for more rounds.
	longLocal   = 16 << 10
	longNetwork = 64 << 10

	// A star takes the fewest messages and rounds, which is what counts when ranks share cores. Within these
	// limits its centre is not much of a bottleneck when they don't.
	starMembers = 8
	starLength  = 1 << 10
	// Larger teams than this meet in no stars, to keep to the connections at distance 2^k.
	starTeam = starMembers * starMembers

	// A broadcast or reduction in blocks moves the data twice; a tree of this many members is no deeper.
	shallowTree = 4

	// From this length, a block is worth a message of its own instead of being forwarded with others.
	directBlock = 2 << 10
	// Bruck's all-to-all also copies each block it forwards, so it gives way sooner.
	bruckBlock = 256

	segmentLength = 32 << 10 // of a pipeline
)

// choose is the algorithm asked for, or else the one that suits the length.
func (b *builder) choose(long bool) Algorithm {
	switch {
	case b.algorithm != Auto:
		return b.algorithm
	case long:
		return Ring
	}
	return Tree
}

func (t *team) isLong(length int) bool {
	if t.local {
		return length >= longLocal
	}
	return length >= longNetwork
}

// inBlocks says whether a broadcast or a reduction to one member should cut its data into a block a member.
func (b *builder) inBlocks(t *team, length int) bool {
	return t.size > 1 && b.choose(t.size > shallowTree && t.isLong(length)) == Ring
}

// inStar says whether a team's tree should be a star.
func (b *builder) inStar(t *team, length int) bool {
	return b.algorithm == Direct || b.algorithm == Auto && t.local && t.size <= starMembers && length <= starLength
}

// starWidth is the size of the stars that a barrier or a short allreduce begins and ends with; 1 means none.
func (b *builder) starWidth(t *team, length int) int {
	switch {
	case t.size <= 2:
		return 1
	case b.algorithm == Direct:
		return t.size
	case b.algorithm == Auto && t.local && t.size <= starTeam && length <= starLength:
		return starMembers
	}
	return 1
}

// inPairs says whether long data should be reduced by pairwise exchange. Halving takes fewer rounds, but moves the
// data twice more when the size is not a power of two.
func (b *builder) inPairs(t *team, length int) bool {
	return b.algorithm != Auto || !isPowerOfTwo(t.size) && t.isLong(length/t.size)
}

// sendsDirect says whether blocks should go straight to their owners. Those of limit bytes or more always do.
func (b *builder) sendsDirect(t *team, block, limit int) bool {
	return t.size <= 2 || b.choose(block >= limit || t.local && t.size <= starMembers) != Tree
}

// inPipeline says whether a scan of so many segments is quicker along a chain than by doubling.
func (b *builder) inPipeline(t *team, segments int) bool {
	return b.algorithm == Ring || b.algorithm != Tree && t.size-2+segments < doublings(t.size)*segments
}
