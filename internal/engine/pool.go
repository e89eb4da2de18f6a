package engine

// pools keep what the small-message paths would otherwise allocate.
type pools struct {
	freeOps      []*op
	freeMessages []*Message
	freeWaiters  []*waiter
	freeAnyWaits []*anyWait
	buffers      bufferPool
	scratch      []byte // for building one frame's payload
}

// poolLimit bounds each free list, so that a burst does not hold its memory for ever.
const poolLimit = 4096

func take[T any](free *[]*T) *T {
	n := len(*free) - 1
	if n < 0 {
		return nil
	}
	t := (*free)[n]
	*free = (*free)[:n]
	return t
}

func give[T any](free *[]*T, t *T) {
	if len(*free) < poolLimit {
		*free = append(*free, t)
	}
}
