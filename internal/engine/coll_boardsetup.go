package engine

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine/board"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// The first member on a machine hosts the board. It offers it to the others, hears whether each could map it, and tells
// them the verdict. Calls wait for that before their first step, and go by messages if the board is denied.

const (
	// callsForBoard is how many short collectives a group makes before a board is worth its making.
	callsForBoard = 16
	// hostedBoards bounds the memory of a program that keeps many groups.
	hostedBoards = 64
)

// A boardState is also what a wire.Board frame says: of the board if it comes from the host, and else of the member.
type boardState uint64

const (
	boardAsked boardState = iota
	boardOffered
	boardOpen
	boardDenied
)

// boardNews is the host's latest word, which may come before this rank has made the group.
type boardNews struct {
	state boardState
	place memory.Place
}

// A groupBoard is this member's part in the board of the members on its machine.
type groupBoard struct {
	*board.Board // nil unless mapped
	group        *Group
	ranks        []int // in the world, by seat
	me           int
	state        boardState
	memory       memory.Block // a guest's has only the place
	joined       []bool       // by seat, at the host
	absent       int          // the first seat that has yet to be heard from

	turns   list.List[Call]
	node    list.Node[groupBoard]
	blocked bool
}

// HasBoards reports whether the ranks on this machine can have boards. They all say the same.
func (e *Engine) HasBoards() bool { return e.cfg.BoardSlot > 0 }

func (b *groupBoard) shape() board.Shape {
	cfg := &b.group.lane.engine.cfg
	return board.Shape{Members: len(b.ranks), Slot: cfg.BoardSlot, Crowded: cfg.Crowded}
}

func (g *Group) askForBoard() {
	e := g.lane.engine
	b := &groupBoard{group: g}
	b.node.Value, g.board = b, b
	for _, rank := range g.members {
		if rank == e.Rank() {
			b.me = len(b.ranks)
		}
		if e.Node(rank) == e.Node(e.Rank()) {
			b.ranks = append(b.ranks, rank)
		}
	}
	switch {
	case b.me != 0:
		b.follow(g.collectives.boardNews)
	case e.hostBoard(b):
		b.joined, b.absent = make([]bool, len(b.ranks)), 1
		b.announce(boardOffered)
	default:
		b.announce(boardDenied)
	}
}

func (e *Engine) hostBoard(b *groupBoard) bool {
	size := b.shape().Size()
	if e.reapBoards() >= hostedBoards || memory.Check(size) != nil {
		return false
	}
	block, err := e.cfg.Memory.Alloc(size, true)
	if err != nil {
		return false
	}
	b.memory, b.Board = block, board.New(block.Bytes, b.shape(), 0)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.boards = append(e.boards, hostedBoard{b.Board, b.ranks, block})
	return true
}

// A hostedBoard outlives its group, since a guest may still be reading the last round.
type hostedBoard struct {
	*board.Board
	ranks []int
	block memory.Block
}

// reapBoards frees the hosted boards that every member has left, and returns how many remain.
func (e *Engine) reapBoards() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.boards = slices.DeleteFunc(e.boards, func(h hostedBoard) bool {
		for seat, rank := range h.ranks {
			if !h.HasLeft(seat) && (seat == 0 || !e.HasFailed(rank)) {
				return false
			}
		}
		e.cfg.Memory.Free(h.block)
		return true
	})
	return len(e.boards)
}

func (b *groupBoard) tell(seat int, state boardState) {
	l, place := b.group.lane, b.memory.Place
	p := l.peer(b.ranks[seat])
	p.used = true // so that it gets there before word that this rank has left
	l.sendOrdered(p, transport.Header{Meta: wire.Board, A: b.group.collectives.id, B: uint64(state)},
		wire.AppendWords(nil, place.Extent, place.ExtentSize, place.Offset)...)
}

func (b *groupBoard) announce(state boardState) {
	for seat := 1; seat < len(b.ranks); seat++ {
		b.tell(seat, state)
	}
	b.become(state)
}

// follow acts on the host's word.
func (b *groupBoard) follow(news boardNews) {
	switch {
	case news.state == boardOffered && b.state == boardAsked:
		answer := boardDenied
		if bytes := b.group.lane.engine.cfg.Memory.Map(b.ranks[0], news.place, b.shape().Size()); bytes != nil {
			b.Board, b.memory.Place, answer = board.New(bytes, b.shape(), b.me), news.place, boardOpen
		}
		b.tell(0, answer)
	case news.state == boardOpen && b.Board != nil, news.state == boardDenied:
	default:
		return
	}
	b.become(news.state)
}

func (b *groupBoard) become(state boardState) {
	if state == boardDenied {
		b.release()
	}
	if b.state = state; state < boardOpen {
		return
	}
	b.unblock()
	for c := range b.turns.All {
		if state == boardDenied {
			b.turns.Remove(&c.turn)
			c.inLine = false
			c.Owner.Replan(false)
		}
		c.stalledAt = -1
		c.schedule()
	}
}

func (l *Lane) onBoard(p *peer, h transport.Header, payload []byte) {
	if len(payload) != 3*wire.WordSize {
		l.violation(p, "word of a board in %d bytes", len(payload))
		return
	}
	s := l.space(p, h.A)
	if s == nil {
		return
	}
	s.boardNews = boardNews{boardState(h.B), memory.Place{
		Extent: wire.Word(payload, 0), ExtentSize: wire.Word(payload, 1), Offset: wire.Word(payload, 2),
	}}
	if s.group == nil || s.group.board == nil || s.group.board.state >= boardOpen {
		return
	}
	switch b, seat := s.group.board, slices.Index(s.group.board.ranks, p.rank); {
	case seat == 0:
		b.follow(s.boardNews)
	case seat < 0 || b.me != 0:
	case s.boardNews.state != boardOpen:
		b.announce(boardDenied)
	default:
		for b.joined[seat] = true; b.absent < len(b.ranks) && b.joined[b.absent]; {
			b.absent++
		}
		if b.absent == len(b.ranks) {
			b.announce(boardOpen)
		} else if b.blocked {
			b.block() // for another member now, which it may have to probe
		}
	}
}

// release ends this member's use of the board.
func (b *groupBoard) release() {
	e := b.group.lane.engine
	if b.unblock(); b.Board != nil {
		b.Leave()
		switch {
		case b.me != 0:
			e.cfg.Memory.Unmap(b.ranks[0], b.memory.Place)
		case b.state != boardOpen:
			b.Dismiss()
			fallthrough
		default:
			e.reapBoards()
		}
	}
	b.Board, b.state = nil, boardDenied
}

func (b *groupBoard) wakeSleepers() {
	l := b.group.lane
	for seat := range b.Sleepers {
		l.sendUrgent(l.peer(b.ranks[seat]), transport.Header{Meta: wire.Wake})
	}
}
