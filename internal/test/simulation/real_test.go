package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// reality drives a job as goroutines, over a real transport and real shared memory.
type reality struct {
	*job
	settings join.Settings
	began    time.Time
	joined   []*join.Job
}

// hangTime is how long a real job may take.
const hangTime = time.Minute

func (d *reality) run(body func(*rank)) error {
	d.began, d.joined = time.Now(), make([]*join.Job, len(d.ranks))
	errs := make([]error, len(d.ranks))
	var running sync.WaitGroup
	for id, session := range bootstrap.InProcess(len(d.ranks)) {
		running.Go(func() { d.joined[id], errs[id] = join.Over(context.Background(), session, d.settings, nil) })
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	finished := make(chan struct{})
	for _, r := range d.ranks {
		running.Go(func() { r.perform(body) })
	}
	go func() {
		running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
		return d.problem
	case <-time.After(hangTime):
	}
	waits := map[int][]stuck.Wait{}
	for id, j := range d.joined {
		waits[id] = j.Engine().Waits()
	}
	d.ranks[0].errorf("hang:\n%s", stuck.Report(waits))
	return d.problem
}

func (d *reality) now() time.Duration            { return time.Since(d.began) }
func (d *reality) join(r *rank) *engine.Engine   { return d.joined[r.id].Engine() }
func (d *reality) crash(r *rank)                 { d.join(r).Abort(errKilled) }
func (*reality) after(d time.Duration, f func()) { time.AfterFunc(d, f) }
func (*reality) serve(*rank, *engine.Lane)       {}
func (*reality) wake(*rank)                      {}

func (*reality) suspend(_ *rank, w wait) {
	for !w.Over() {
		time.Sleep(20 * time.Microsecond)
	}
}

// TestRealTransports plays the scenarios where the short cuts meet real concurrency. A seed decides the program, but
// not its timing.
func TestRealTransports(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector switches the short cuts off")
	}
	jobtest.EachTransport(t, func(t *testing.T, transport yonder.Option) {
		sample := testenv.Scale(8, 64)
		if settings := face.Settings([]yonder.Option{transport}); settings.Transport == "ofi" {
			sample /= 8 // Its ranks take far longer to start.
		}
		eachSeed(t, sample, func(seed uint64, log func(string, ...any)) error {
			r := rand.New(rand.NewPCG(seed, 1))
			s := newScenario(seed, 2+r.IntN(5))
			settings := face.Settings([]yonder.Option{transport})
			settings.RingSize, settings.NoSingleCopy = pick(r, 0, 8<<10, 32<<10), r.IntN(2) == 0
			settings.EagerLimit, settings.Credit = pick(r, 0, 1, s.eagerLimit), pick(r, 0, s.credit, s.credit)
			s.network.Latency, s.log, s.driver = 10*time.Microsecond, log, &reality{job: s.job, settings: settings}
			if err := s.play(); err != nil {
				return fmt.Errorf("with %d ranks: %w", len(s.ranks), err)
			}
			return nil
		})
	})
}
