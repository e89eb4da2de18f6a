package schedule

// The thresholds. The lengths are in bytes, and follow from a message costing about 100 ns plus 10 GB/s within a
// machine, and 6 µs between machines. No choice may depend on InPlace or Fold, or on which member makes it.
const (
	maxPending = 32 // sends and receives between two Waits

	// From these lengths, saving bytes pays for more rounds.
	longLocal, longNetwork = 8 << 10, 96 << 10
	// From these, a block is worth a message of its own instead of being forwarded with others.
	blockLocal, blockNetwork = 1 << 10, 24 << 10
	// Bruck's all-to-all forwards and copies each block several times, so it gives way sooner.
	bruckLocal, bruckNetwork = 128, 3 << 10

	// A star takes the fewest messages and rounds, which is what counts when ranks share cores. These limits keep
	// its centre from being much of a bottleneck when they don't.
	starMembers = 8
	starLength  = 256
	// Larger teams than this meet in no stars, to keep to the connections at distance 2^k.
	starTeam = starMembers * starMembers

	// In a team of up to this many, every member is at distance 2^k from every other.
	meshMembers = 5
	// A broadcast or reduction in blocks moves the data twice; a tree of this many members is no deeper.
	shallowTree = 4

	segmentLength = 32 << 10 // of a pipeline
)

// reaches compares a length with the threshold for the team's kind of link.
func (t *team) reaches(length, local, network int) bool {
	if t.local {
		return length >= local
	}
	return length >= network
}

func (t *team) isLong(length int) bool { return t.reaches(length, longLocal, longNetwork) }

func (t *team) isLongBlock(length int) bool { return t.reaches(length, blockLocal, blockNetwork) }

// isSmall says whether every member may as well talk to every other.
func (t *team) isSmall() bool { return t.size <= meshMembers || t.local && t.size <= starMembers }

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

// inBlocks says whether a broadcast or a reduction to one member should cut its data into a block a member.
func (b *builder) inBlocks(t *team, length int) bool {
	return t.size > 1 && b.choose(t.size > shallowTree && t.isLong(length)) == Ring
}

// allInBlocks is inBlocks for an allreduce.
func (b *builder) allInBlocks(t *team, length int) bool {
	switch {
	case t.size == 1:
		return false
	case b.algorithm == Direct:
		return t.isLongBlock(length / t.size)
	case t.size == 2:
		length /= 2 // two members send no fewer bytes that way, and only combine fewer
	case !isPowerOfTwo(t.size):
		length *= 2 // the short algorithm takes up to twice the rounds
	}
	return b.choose(t.isLong(length)) == Ring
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

// inMesh says whether a short allreduce should send every operand to every member, where doubling does not fit.
func (b *builder) inMesh(t *team) bool {
	return b.algorithm == Auto && t.size <= meshMembers && !isPowerOfTwo(t.size)
}

// inPairs says whether long data should be reduced by pairwise exchange. Halving takes fewer rounds, but moves the
// data twice more when the size is not a power of two.
func (b *builder) inPairs(t *team, length int) bool {
	return b.algorithm != Auto || !isPowerOfTwo(t.size) && t.isLongBlock(length/t.size)
}

// sendsDirect says whether blocks should go straight to their owners.
func (b *builder) sendsDirect(t *team, block int) bool {
	return b.choose(t.isSmall() || t.isLongBlock(block)) != Tree
}

// inBruck says whether an all-to-all should forward its blocks.
func (b *builder) inBruck(t *team, block int) bool {
	return t.size > 2 && b.choose(t.isSmall() || t.reaches(block, bruckLocal, bruckNetwork)) == Tree
}

// inPipeline says whether a scan of so many segments is quicker along a chain than by doubling.
func (b *builder) inPipeline(t *team, segments int) bool {
	return b.algorithm == Ring || b.algorithm != Tree && t.size-2+segments < doublings(t.size)*segments
}
