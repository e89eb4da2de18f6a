package yonder

// Direct reports whether this rank reaches a rank's part through shared memory, so that a put or a get is one copy and
// costs its owner nothing. Calls mean the same either way: it is for choosing the faster of two algorithms.
func (a *Array[T]) Direct(rank int) bool {
	return a.holds(rank, 0, 0) && a.parts[rank].Mapped() != nil
}
