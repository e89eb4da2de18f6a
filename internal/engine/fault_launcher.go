package engine

import "github.com/yonder-hpc/yonder/internal/transport"

// Ended takes the launcher's word that the processes of some world ranks have ended. The transports cannot see that while
// a child of one keeps its sockets open.
func (e *Engine) Ended(ranks []int) {
	l := e.world.lane
	l.lock()
	defer l.unlock()
	for _, rank := range ranks {
		if rank < e.Size() && rank != e.Rank() && !l.stopped {
			l.lost(rank, transport.ErrEnded)
		}
	}
}
