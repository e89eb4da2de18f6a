package gaspi

import (
	"errors"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// Rank (gaspi_proc_rank) returns this rank's number, which is that of the job's world.
func (p *Proc) Rank() int { return p.engine.Rank() }

// Num (gaspi_proc_num) returns the number of ranks.
func (p *Proc) Num() int { return p.engine.Size() }

// LocalRank (gaspi_proc_local_rank) returns this rank's number among those on its machine.
func (p *Proc) LocalRank() int { return p.neighboursBelow(p.Rank()) }

// LocalNum (gaspi_proc_local_num) returns the number of ranks on this machine.
func (p *Proc) LocalNum() int { return p.neighboursBelow(p.Num()) }

func (p *Proc) neighboursBelow(end int) (n int) {
	for rank := range end {
		if p.engine.Node(rank) == p.engine.Node(p.Rank()) {
			n++
		}
	}
	return n
}

func (s *session) checkRank(rank int) error {
	if uint(rank) >= uint(s.size) {
		return ErrRank.errorf("there is no rank %d: the job has ranks 0 to %d", rank, s.size-1)
	}
	return nil
}

func deathOf(rank int) error {
	return &fault.RankError{Rank: rank, WorldRank: rank, Err: fault.ErrRankFailed}
}

// Ping (gaspi_proc_ping) returns once a rank has answered, which it does whatever its program is busy with. It fails if the
// rank is dead.
func (p *Proc) Ping(rank int, timeout time.Duration) error {
	return p.call("ping", func(s *session) error { return s.ping(pinging, rank, timeout) })
}

// Connect (gaspi_connect) sets up the connection to a rank now. Otherwise the first operation does.
func (p *Proc) Connect(rank int, timeout time.Duration) error {
	return p.call("connect", func(s *session) error { return s.ping(pinging, rank, timeout) })
}

// Disconnect (gaspi_disconnect) returns once a rank has taken in all that was posted to it, or is dead. The connection
// belongs to the job, and stays.
func (p *Proc) Disconnect(rank int, timeout time.Duration) error {
	return p.call("disconnect", func(s *session) error {
		if err := s.ping(disconnecting, rank, timeout); !errors.Is(err, fault.ErrRankFailed) {
			return err
		}
		return nil
	})
}

func (s *session) ping(kind operationKind, rank int, timeout time.Duration) error {
	if err := s.checkRank(rank); err != nil {
		return err
	}
	err := s.resume(operation{kind: kind, rank: rank}, &deadline{timeout: timeout},
		func() engine.Request { return s.lane.Ping(rank) })
	if err == nil && s.proc.engine.HasFailed(rank) {
		return deathOf(rank) // since it answered an earlier call
	}
	return err
}

// Kill (gaspi_proc_kill) makes another rank's process exit at once with status 255, and returns when it is dead. Under
// yondertest, the rank fails as by yondertest.Kill.
func (p *Proc) Kill(rank int, timeout time.Duration) error {
	return p.call("kill", func(s *session) error {
		if err := s.checkRank(rank); err != nil {
			return err
		}
		if rank == s.rank {
			return ErrRank.errorf("rank %d cannot kill itself", rank)
		}
		limit := deadline{timeout: timeout}
		err := s.resume(operation{kind: killing, rank: rank}, &limit,
			func() engine.Request { return s.control.StartSend(rank, orderKill, 0, nil, engine.Synchronous) })
		if err != nil && !errors.Is(err, fault.ErrRankFailed) {
			return err
		}
		if err = s.outcome(s.lane.Watch(s.ctx, limit.left(), death{p.engine, rank}, nil)); err == nil {
			p.engine.Recovered([]int{rank}) // a death that the program asked for does not fail the job
		}
		return err
	})
}

type death struct {
	engine *engine.Engine
	rank   int
}

func (d death) Ready() bool    { return d.engine.HasFailed(d.rank) }
func (d death) String() string { return fmt.Sprintf("kill of rank %d", d.rank) }

// A State is what this rank knows of another.
type State int

// The states. A rank is Corrupt from when its death is known here, for good. A slow or stopped one is Healthy.
const (
	Healthy State = iota
	Corrupt
)

// StateVec (gaspi_state_vec_get) returns the state of each rank. NotifyWaitsome and PassiveReceive no longer report the
// deaths that it has shown.
func (p *Proc) StateVec() ([]State, error) {
	return query(p, "state vector", func(s *session) ([]State, error) {
		states := make([]State, s.size)
		return states, s.edit(func() error {
			dead := s.everyone.Failed()
			for _, rank := range dead {
				states[rank] = Corrupt
			}
			s.deathsSeen.Store(int64(len(dead)))
			return nil
		})
	})
}
