package gaspi

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A GroupID names a group on this rank. Members need not have the same id for it.
type GroupID uint8

// GroupAll is the group of all ranks, which needs no commit.
const GroupAll GroupID = 0

type group struct {
	// These and the tracks' teams change under the session's mu, and only while the group is not committed.
	members   []int
	committed atomic.Bool

	tracks    [len(collectiveNames)]track
	creation  creation // belongs to its track, as does the next
	reduction reduction
}

// A track runs one kind of a group's collectives. Each has a team of its own, since members may start a barrier and an
// allreduce in either order.
type track struct {
	team *collective.Team // nil until a commit begins

	busy     uint32 // a goroutine is in a collective, and owns the fields below
	timedOut bool
	pending  pending
	job      collective.Job
}

// pending is a collective that timed out, as far as a repeat must equal it.
type pending struct {
	signature engine.Signature
	size      int
	segment   SegmentID
	memory    *byte
}

type collectiveKind uint8

const (
	inBarrier collectiveKind = iota
	reducing
	creating
)

var (
	collectiveNames = [...]string{inBarrier: "barrier", reducing: "allreduce", creating: "creation of a segment"}

	errBusy = ErrActiveCollective.errorf("another goroutine is in a collective of this kind on the group")
)

func (t *track) acquire() error {
	if !atomic.CompareAndSwapUint32(&t.busy, 0, 1) {
		return errBusy
	}
	return nil
}

func (t *track) leave() { cpu.Publish32(&t.busy, 0) }

// resumes reports whether the call is the repeat of one that timed out.
func (g *group) resumes(kind collectiveKind, call pending) (bool, error) {
	t := &g.tracks[kind]
	if t.timedOut && t.pending != call {
		return false, ErrActiveCollective.errorf("the group's %s timed out, and must be repeated with the same arguments first",
			collectiveNames[kind])
	}
	return t.timedOut, nil
}

func (g *group) formed() bool { return g.tracks[0].team != nil }

func (g *group) free() {
	for i := range g.tracks {
		if team := g.tracks[i].team; team != nil {
			team.Group().Free()
		}
	}
}

func (s *session) group(id GroupID) (*group, error) {
	g := s.groups[id].Load()
	switch {
	case g == nil:
		return nil, ErrGroup.errorf("there is no group %d", id)
	case id == GroupAll && s.config.BuildInfrastructure == TopologyNone:
		return nil, ErrGroup.errorf("there is no GroupAll under TopologyNone")
	}
	return g, nil
}

// enter takes a committed group for a collective, until its track's leave. The session may be nil.
func (s *session) enter(id GroupID, kind collectiveKind) (*group, error) {
	if s == nil {
		return nil, ErrNotInitialized
	}
	if g := s.groups[id].Load(); g != nil && g.committed.Load() {
		return g, g.tracks[kind].acquire()
	}
	_, err := s.group(id)
	return nil, cmp.Or(err, ErrGroup.errorf("group %d has not been committed", id))
}

// editGroup runs f on a group, with the tables to itself.
func (p *Proc) editGroup(operation string, id GroupID, f func(s *session, g *group) error) error {
	return p.call(operation, func(s *session) error {
		return s.edit(func() error {
			g, err := s.group(id)
			if err != nil {
				return err
			}
			return f(s, g)
		})
	})
}

// GroupCreate (gaspi_group_create) makes an empty group, with the lowest free id.
func (p *Proc) GroupCreate() (GroupID, error) {
	return query(p, "create group", func(s *session) (id GroupID, err error) {
		err = s.edit(func() error {
			for id = range GroupID(s.config.GroupMax) {
				if s.groups[id].CompareAndSwap(nil, new(group)) {
					return nil
				}
			}
			return ErrManyGroups.errorf("all %d groups are in use", s.config.GroupMax)
		})
		return id, err
	})
}

// GroupDelete (gaspi_group_delete) frees a group and its id. It is not collective, and the group's segments stay.
func (p *Proc) GroupDelete(id GroupID) error {
	return p.editGroup("delete group", id, func(s *session, _ *group) error {
		if id == GroupAll {
			return ErrGroup.errorf("GroupAll cannot be deleted")
		}
		s.removeGroup(id)
		return nil
	})
}

func (s *session) removeGroup(id GroupID) {
	if g := s.groups[id].Swap(nil); g != nil {
		g.free()
	}
}

// GroupAdd (gaspi_group_add) adds a rank to a group that has not been committed.
func (p *Proc) GroupAdd(id GroupID, rank int) error {
	if err := p.call("add to group", func(s *session) error { return s.checkRank(rank) }); err != nil {
		return err
	}
	return p.editGroup("add to group", id, func(_ *session, g *group) error {
		at, present := slices.BinarySearch(g.members, rank)
		switch {
		case present:
			return ErrRank.errorf("rank %d is in group %d already", rank, id)
		case g.formed():
			return ErrGroup.errorf("group %d has been committed", id)
		}
		g.members = slices.Insert(g.members, at, rank)
		return nil
	})
}

// GroupCommit (gaspi_group_commit) makes a group ready for collectives, once every member has called it. Members pair their
// groups by the ranks in them and, among groups of the same ranks, by the order of committing.
func (p *Proc) GroupCommit(id GroupID, timeout time.Duration) error {
	return p.call("commit group", func(s *session) error {
		g, err := s.group(id)
		if err != nil {
			return err
		}
		return s.commit(g, timeout)
	})
}

func (s *session) commit(g *group, timeout time.Duration) error {
	if g.committed.Load() {
		return nil
	}
	t := &g.tracks[inBarrier]
	if err := t.acquire(); err != nil {
		return err
	}
	defer t.leave()
	if g.committed.Load() {
		return nil // by the goroutine that had the track
	}
	if err := s.edit(func() error { return s.form(g) }); err != nil {
		return err
	}
	err := s.resumableBarrier(t, &deadline{timeout: timeout})
	switch CodeOf(err) {
	case Success:
		g.committed.Store(true)
		s.goOnWithout(g)
	case ErrTimeout:
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		g.free()
		for i := range g.tracks {
			g.tracks[i].team = nil
		}
	}
	return err
}

// goOnWithout tells the launcher of the ranks that a new group leaves out: that is how a GASPI program recovers.
func (s *session) goOnWithout(g *group) {
	s.proc.engine.Recovered(slices.DeleteFunc(slices.Clone(s.everyone.Members()), func(rank int) bool {
		_, member := slices.BinarySearch(g.members, rank)
		return member
	}))
}

func (s *session) form(g *group) error {
	if g.formed() {
		return nil
	}
	if !slices.Contains(g.members, s.rank) {
		return ErrGroup.errorf("rank %d is not a member of the group", s.rank)
	}
	id, members := s.proc.engine.Next(s.everyone.ID().WithRanks(g.members)), slices.Clone(g.members)
	for i := range g.tracks {
		core, err := s.lane.NewGroup(id.With(uint64(i)), members)
		if err != nil {
			return err // the job is closed
		}
		g.tracks[i].team = collective.NewPrivateTeam(core)
	}
	return nil
}

// GroupRanks (gaspi_group_ranks) returns a group's members, in ascending order.
func (p *Proc) GroupRanks(id GroupID) (ranks []int, err error) {
	err = p.editGroup("list group", id, func(_ *session, g *group) error {
		ranks = slices.Clone(g.members)
		return nil
	})
	return ranks, err
}

// GroupSize (gaspi_group_size) returns the number of a group's members.
func (p *Proc) GroupSize(id GroupID) (int, error) {
	ranks, err := p.GroupRanks(id)
	return len(ranks), err
}

// GroupNum (gaspi_group_num) returns the number of groups, with GroupAll.
func (p *Proc) GroupNum() (int, error) {
	return query(p, "count groups", func(s *session) (n int, _ error) {
		for id := range s.groups {
			if s.groups[id].Load() != nil {
				n++
			}
		}
		return n, nil
	})
}
