package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// shownLeftovers bounds each list of messages or requests that is shown to a user.
const shownLeftovers = 8

// leftovers is what a lane keeps for Engine.Leftovers, where the ranks are goroutines of a test.
type leftovers struct {
	everyOp    []*op
	unreceived []string
}

// noteUnreceived is told of every message that is discarded, unknown to its sender, because its space takes no more.
func (l *Lane) noteUnreceived(space uint64, from int, tag uint64) {
	if l.inProcess && space&userSpace != 0 && len(l.unreceived) < shownLeftovers {
		l.unreceived = append(l.unreceived, describeMessage("never received a message from", from, tag))
	}
}

// Leftovers lists, with world ranks, the messages of groups that were never received and the user's requests that were
// never waited for. It is for a closed engine whose ranks share a process. After a failure or a cancelled
// collective there are none.
func (e *Engine) Leftovers() (found []string) {
	l := e.world.lane
	l.lock()
	defer l.unlock()
	if slices.ContainsFunc(e.eventsSince(0), func(n event) bool {
		return n.kind == eventRevoked || n.kind == eventCancelled || n.kind == eventFailed && n.before == 0
	}) {
		return nil
	}
	for _, o := range l.everyOp {
		user := o.mode&Started != 0 || (o.kind == opSend || o.kind == opReceive) && o.space != nil && o.space.policy == messages
		if user && o.phase != idle && !o.orphan && o.completer == nil && len(found) < shownLeftovers {
			found = append(found, "never waited for its "+o.describeInWorld())
		}
	}
	return append(found, l.unreceived...)
}

// describeInWorld is describe with world ranks, for reports that set ranks of different groups side by side.
func (o *op) describeInWorld() string {
	if (o.kind == opSend || o.kind == opReceive) && o.space.policy == served {
		return fmt.Sprintf("call to rank %d", o.awaitedRank()) + o.space.group.aside()
	}
	switch o.kind {
	case opSend:
		return describeMessage("send to", o.peer.rank, o.tag) + o.space.group.aside()
	case opReceive:
		return describeMessage("receive from", o.entry.Key.Source, o.entry.Key.Tag) + o.space.group.aside()
	case opPut, opAccumulate, opGet, opAtomic, opFlush, opNotify:
		return fmt.Sprintf("%s rank %d", opVerbs[o.kind], o.peer.rank)
	case opCall:
		g, s := o.call.group, o.call.label.signature()
		s.Root = g.members[s.Root]
		return fmt.Sprintf("%v (collective %d of a group of %d)", s.label(), o.call.number+1, g.Size()) + g.aside()
	}
	return o.describe()
}

// aside tells a group from the world, where equal ranks and tags would otherwise look as if they should match.
func (g *Group) aside() string {
	if g == nil {
		return ", in a group not made here"
	}
	if g == g.lane.engine.world {
		return ""
	}
	return ", in a group of " + stuck.Ranks(g.members)
}

// describeUnexpected lists the messages of groups that have arrived and match no receive.
func (l *Lane) describeUnexpected() string {
	var shown []string
	more := 0
	for _, s := range inOrder(l.spaces) {
		if s.id&userSpace == 0 {
			continue
		}
		more += s.unexpected.Len()
		for m := range s.unexpected.All {
			if len(shown) == shownLeftovers {
				break
			}
			shown = append(shown, describeMessage("from", m.from.rank, m.entry.Key.Tag)+s.group.aside())
		}
	}
	if more > len(shown) {
		shown = append(shown, "and more")
	}
	return strings.Join(shown, "; ")
}
