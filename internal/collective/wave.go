package collective

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

var errPushed = fault.New(fault.ErrInvalid, "this rank has pushed to the group's mailboxes, so its next collective there must be Drain")

// Reserve keeps the team for the waves of a drain, until Unreserve. Any other collective is refused meanwhile.
func (t *Team) Reserve() error {
	if !atomic.CompareAndSwapUint32(&t.busy, 0, reserved) {
		return t.refusal()
	}
	return nil
}

// Unreserve undoes Reserve.
func (t *Team) Unreserve() { t.release() }

// reserved is a value of Team.busy.
const reserved = 2

// refusal says why the team could not be acquired.
func (t *Team) refusal() error {
	if atomic.LoadUint32(&t.busy) == reserved {
		return errPushed
	}
	return errConcurrent
}

// A Wave is the sum of the members' counts, by which a drain finds its end. It may be begun again once it has ended.
type Wave struct {
	job  Job
	args *Args
}

// NewWave returns a wave with these buffers.
func (t *Team) NewWave(sums, counts []uint64) *Wave {
	w := &Wave{args: wordsOf(engine.ForDrain, kernel.Sum, sums, counts)}
	_ = w.job.load(t, w.args) // it has nothing that could be wrong
	return w
}

// Begin needs the team reserved. awaited says that the caller has nothing to do but wait.
func (w *Wave) Begin(awaited bool) engine.Request {
	w.job.bind(w.args)
	w.job.Awaited = awaited
	return w.job.team.group.Begin(&w.job.Call)
}

// Break makes sure that no member waits for a wave that this one will never begin.
func (w *Wave) Break(cause error) { w.job.team.group.Break(w.args.Signature, cause) }
