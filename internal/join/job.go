// Package join starts a rank: it finds the others, picks the transports and makes the engine.
package join

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/am"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// A Job is one rank's membership of a job.
type Job struct {
	engine          *engine.Engine
	session         bootstrap.Session
	world           *Group
	far             network // nil if no pair needs one
	advice          string
	closed, crashed atomic.Bool
	undrained       atomic.Int32
	onCrash         atomic.Pointer[func()]
	observation
}

// A Group is an engine's group with what runs its collectives.
type Group struct {
	messages *engine.Space
	team     *collective.Team
	active   *am.Group
	job      *Job
}

// Process is what ranks share when they are goroutines of one process. Its zero value is ready.
type Process struct {
	heap   memory.Heap
	tokens engine.Tokens
}

// Join joins the job that this process was started in.
func Join(ctx context.Context, s Settings) (*Job, error) {
	var started atomic.Pointer[engine.Engine]
	if err := s.complete(); err != nil {
		return nil, err
	}
	session, err := bootstrap.Join(ctx, bootstrap.Hooks{Waits: func() []stuck.Wait {
		if e := started.Load(); e != nil {
			return e.Waits()
		}
		return nil
	}, Ended: func(ranks []int) {
		if e := started.Load(); e != nil {
			e.Ended(ranks)
		}
	}}, bootstrap.Network{Interface: s.Interface, Timeout: s.NetworkTimeout})
	if err != nil {
		return nil, err
	}
	if unknown, _ := settings.Unknown(os.Environ()); len(unknown) > 0 && session.Rank() == 0 {
		fmt.Fprintf(os.Stderr, "yonder: ignoring %s: there is no such setting\n", strings.Join(unknown, ", "))
	}
	j, err := Over(ctx, session, s, nil)
	if err == nil {
		started.Store(j.engine)
	}
	return j, err
}

// Over joins the job of a session, which it takes over. process is nil unless the ranks are goroutines.
func Over(ctx context.Context, session bootstrap.Session, s Settings, process *Process) (*Job, error) {
	if err := s.complete(); err != nil {
		return nil, err
	}
	// On one P, the goroutine that serves peers would wait 10 ms for each turn while the program computes.
	if runtime.GOMAXPROCS(0) == 1 && os.Getenv("GOMAXPROCS") == "" && session.Size() > 1 {
		runtime.GOMAXPROCS(2)
	}
	w := wiring{session: session, settings: s, process: process}
	e, err := w.connect(ctx)
	if err != nil {
		err = fault.Otherwise(fault.ErrInvalid, err)
		return nil, errors.Join(fmt.Errorf("rank %d cannot join: %w", session.Rank(), err), w.undo(), session.Close())
	}
	if w.advice != "" && session.Rank() == 0 {
		fmt.Fprintln(os.Stderr, "yonder:", w.advice)
	}
	j := &Job{engine: e, session: session, far: w.far, advice: w.advice}
	j.observe(s.Observing)
	j.world = j.NewGroup(e.World())
	return j, nil
}

// Engine returns the job's engine.
func (j *Job) Engine() *engine.Engine { return j.engine }

// World returns the group of all ranks.
func (j *Job) World() *Group { return j.world }

// Close leaves the job.
func (j *Job) Close(ctx context.Context) error { return j.leave(ctx, j.engine.Close) }

// Depart is Close for a process that is about to end, and leaves its memory mapped.
func (j *Job) Depart(ctx context.Context) error { return j.leave(ctx, j.engine.Depart) }

func (j *Job) leave(ctx context.Context, closeEngine func(context.Context) error) error {
	if j.closed.Swap(true) {
		return fmt.Errorf("close: the job is already %w", fault.ErrClosed)
	}
	var lost error
	if j.undrained.Load() > 0 && !j.Crashed() && len(j.engine.World().Failed()) == 0 {
		lost = fault.New(fault.ErrInvalid, "close: this rank has pushed to a mailbox since its last Drain, so those items may be lost")
	}
	return errors.Join(lost, j.reportAround(ctx, closeEngine), j.session.Close())
}

// CloseIfOpen is for callers that ran a user's function, which may have closed the job itself.
func (j *Job) CloseIfOpen(ctx context.Context) error {
	if j.closed.Load() {
		return nil
	}
	return j.Close(ctx)
}

// OnCrash has Crash call f last.
func (j *Job) OnCrash(f func()) { j.onCrash.Store(&f) }

// Crash ends the rank as if its process had died, but leaves its memory in place until Close.
func (j *Job) Crash(cause error) {
	j.crashed.Store(true)
	j.engine.Abort(cause)
	if f := j.onCrash.Load(); f != nil {
		(*f)()
	}
}

// Crashed reports whether Crash has been called.
func (j *Job) Crashed() bool { return j.crashed.Load() }

// NewGroup wraps one of the engine's groups.
func (j *Job) NewGroup(g *engine.Group) *Group {
	team := collective.NewTeam(g)
	active := am.NewGroup(team)
	active.Undrained = &j.undrained
	return &Group{messages: g.Messages(), team: team, active: active, job: j}
}

// Job returns the job that the group is in.
func (g *Group) Job() *Job { return g.job }

// Core returns the engine's group.
func (g *Group) Core() *engine.Group { return g.team.Group() }

// Messages returns the group's space of messages.
func (g *Group) Messages() *engine.Space { return g.messages }

// Active returns what runs the group's mailboxes and services.
func (g *Group) Active() *am.Group { return g.active }

// Team returns what runs the group's collectives.
func (g *Group) Team() *collective.Team { return g.team }
