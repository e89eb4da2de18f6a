package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe"
)

// amLane is a lane's state for servers.
type amLane struct {
	servers map[ID]*Server
	// relieved asks the goroutine that polls to go on standby.
	relieved bool
}

// A Server is an active space whose messages are calls, each answered on a Worker's goroutine. An idle one has none.
//
// Waking a goroutine takes many times as long as a call. So while calls prove brisk, the goroutine that waits on the lane
// stands by, and a worker lingers to poll in its place. If a call blocks after all, the background goroutine finds the lane
// without a poller at its next tick.
type Server struct {
	space   *Space
	freeing *asyncBarrier
	freed   atomic.Pointer[error] // why this rank makes no more calls

	base    context.Context
	work    func(*Worker) // nil until Start
	running map[caller]*Worker
	calls   uint64 // made from here

	summoned bool // a worker has been started, and has yet to look
	brisk    int  // how many calls in a row were
	idle     op   // what a lingering worker waits for
}

// A caller names one call.
type caller struct {
	rank int // in the world
	call uint64
}

// The low bits of a tag, below the caller's number for the call.
const (
	tagCall = iota + 1
	tagReply
	tagCancel

	tagKindBits = 2
)

// These words tell the observer what a message is. A reply has the worker's, which is less.
const callWord, cancelWord = 1 << 62, 1 << 63

func countCalls(word uint64, size int, arrival bool) (observe.Kind, int) {
	switch {
	case word == cancelWord:
		return observe.Other, 0
	case word != callWord:
		return observe.Reply, size
	case arrival:
		return observe.Serve, size
	}
	return observe.Calling, size
}

const (
	briskTime  = 50 * time.Microsecond
	briskCalls = 4
	lingerTime = 100 * time.Microsecond
)

// NewServer makes a server, which keeps what arrives until Start. Members use one name, and none frees it before all have
// made it. It outlasts Group.Free and this rank's closing.
func (g *Group) NewServer(name ID) (*Server, error) {
	l := g.lane
	l.lock()
	defer l.unlock()
	if l.closed != nil || g.freed {
		return nil, g.messages.shut()
	}
	id := name.With(uint64(g.id))
	// Calls draw on the collectives' credit, so that a flood of messages does not slow them.
	s := &Server{space: l.openSpace(uint64(id)&^userSpace | 1), freeing: l.newAsyncBarrier(id, g), running: map[caller]*Worker{}}
	s.space.group, s.space.policy, s.space.server = g, served, s
	s.idle.lane, s.idle.kind, s.idle.node.Value, s.idle.condition = l, opWatch, &s.idle, (*lingering)(s)
	s.freeing.then = func() { s.end(closedError("service")) }
	if l.servers == nil {
		l.servers = map[ID]*Server{}
	}
	l.servers[id] = s
	if l.observer != nil {
		l.observer.countings[s.space.id] = countCalls
	}
	l.selecting++
	l.stopDozing()
	return s, nil
}

// Start has work run on a new goroutine whenever a call finds no worker. Workers' contexts derive from base.
func (s *Server) Start(base context.Context, work func(*Worker)) {
	l := s.space.lane
	l.lock()
	defer l.unlock()
	s.base, s.work = base, work
	s.summon()
}

// Free waits for no peer. This rank goes on serving until every member has freed the server, closed or failed.
func (s *Server) Free() {
	l := s.space.lane
	l.lock()
	defer l.unlock()
	s.free(closedError("service"))
}

func (s *Server) free(cause error) {
	if s.freed.Swap(&cause) == nil {
		s.freeing.enter()
	}
}

// Freed returns an error if this rank has freed the server or begun to close.
func (s *Server) Freed() error {
	if cause := s.freed.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (s *Server) end(cause error) {
	if l := s.space.lane; !s.space.freed {
		s.freed.Store(&cause)
		s.space.free(cause)
		s.sweep()
		delete(l.servers, s.freeing.id)
		l.selecting--
	}
}

// sweep cancels the calls whose answers can no longer get through.
func (s *Server) sweep() {
	for c, w := range s.running {
		if s.space.obstacle(c.rank) != nil {
			w.cancel()
		}
	}
}

// summon makes sure that a worker will look at what has arrived.
func (s *Server) summon() {
	l := s.space.lane
	if s.summoned || s.work == nil || s.idle.phase == watching || s.space.Pending() == 0 {
		return
	}
	s.summoned = true
	l.roused++
	if l.polling && s.brisk >= briskCalls && len(s.running) == 0 {
		if l.relieved = true; l.armed {
			l.armed = false // so that it ticks
			l.kick()
		}
	}
	w := &Worker{server: s, fresh: true}
	if spawn := l.engine.cfg.Go; spawn != nil {
		spawn(func() { s.work(w) })
	} else {
		go s.work(w)
	}
}

// Call sends a call to a rank of the group, and waits for its reply, which lands in the capacity of into if it fits.
// If ctx ends first, the worker's context does too.
func (s *Server) Call(ctx context.Context, to int, data, into []byte, st *Status) error {
	space := s.space
	l := space.lane
	if uint(to) >= uint(len(space.group.members)) {
		return space.badRank("call to", to)
	}
	l.lock()
	defer l.unlock()
	s.calls++
	tag := s.calls << tagKindBits
	sending := Request{}
	if !space.sendInline(to, tag|tagCall, callWord, data, 0) {
		if sending = space.startSend(to, tag|tagCall, callWord, data, 0); sending.Err() != nil {
			return sending.Err()
		}
	} else if p := l.peers[space.group.members[to]]; p.hasPeeker() && l.canPeek() && space.idle() {
		if value, size, ok := space.peek(p, tag|tagReply, 0, into[:cap(into)]); ok {
			st.Value, st.Data = value, into[:size]
			return nil
		}
	}
	// The lock has been held since, so no worker can have taken the reply.
	reply := space.startReceive(0, to, tag|tagReply, into, Grow)
	if !sending.Finished() {
		if err := l.wait(ctx, sending, nil); err != nil {
			l.abort(reply.op, err)
			_ = l.end(reply.op, nil)
			return err
		}
	}
	err := l.wait(ctx, reply, st)
	if err != nil {
		space.startSend(to, tag|tagCancel, cancelWord, nil, 0).forget()
		s.summon() // for a reply that had begun to come
	}
	return err
}

// A Worker answers a server's calls, one at a time, on one goroutine.
type Worker struct {
	// Context, From and Data describe the call that Next has found. Data is valid until the next one.
	Context context.Context
	From    int
	Data    []byte

	server *Server
	fresh  bool
	cancel context.CancelFunc
	caller caller
	began  time.Duration
}

// Next finds a call, which must then get a Reply. Once it reports false, the goroutine must end.
func (w *Worker) Next() bool {
	s := w.server
	l := s.space.lane
	l.lock()
	defer l.unlock()
	if w.fresh {
		w.fresh, s.summoned = false, false
		l.roused--
	}
	for {
		m := s.space.take()
		switch {
		case m != nil && w.accept(m):
			w.began = l.engine.now()
			return true
		case m == nil && !s.linger():
			w.leave()
			return false
		}
	}
}

// accept ends the hold on a message, and reports whether it is a call to answer.
func (w *Worker) accept(m *Message) bool {
	s, tag := w.server, m.entry.Key.Tag
	l, c := s.space.lane, caller{m.from.rank, tag >> tagKindBits}
	switch kind := tag % (1 << tagKindBits); {
	case s.space.obstacle(c.rank) != nil: // Its sender hears of that itself, and would blame a refusal.
		delete(m.from.inbound, m.id)
		l.release(m)
		return false
	case kind != tagCall: // A reply comes here if its call was cancelled.
		if other := s.running[c]; other != nil && kind == tagCancel {
			other.cancel()
		}
		l.discard(m)
		return false
	}
	if w.Context == nil || w.Context.Err() != nil {
		w.Context, w.cancel = context.WithCancel(s.base)
	}
	w.caller, w.From, s.running[c] = c, s.space.group.RankOf(c.rank), w
	s.summon() // this call may block
	if m.buffered {
		w.Data = append(w.Data[:0], m.into...)
		l.release(m)
		return true
	}
	var st Status
	// If the call is cancelled meanwhile, either it is withdrawn or all of it comes.
	if l.wait(context.Background(), m.receiveHeld(w.Data[:0], Grow), &st) != nil {
		delete(s.running, c)
		return false
	}
	w.Data = st.Data
	return true
}

// Reply answers the call, with a word that its caller finds in Status.Value. It reports whether data may be reused.
func (w *Worker) Reply(value uint64, data []byte) (reusable bool) {
	s := w.server
	l, tag := s.space.lane, w.caller.call<<tagKindBits|tagReply
	l.lock()
	defer l.unlock()
	if reusable = s.space.sendInline(w.From, tag, value, data, 0); !reusable {
		r := s.space.startSend(w.From, tag, value, data, 0)
		reusable = r.settled()
		r.forget()
	}
	delete(s.running, w.caller)
	if s.brisk++; l.engine.now()-w.began > briskTime {
		s.brisk = 0
	}
	return reusable
}

// Quit is for a goroutine that must end after a Reply, though Next has not told it to.
func (w *Worker) Quit() {
	l := w.server.space.lane
	l.lock()
	defer l.unlock()
	w.leave()
}

// leave finds the lane another poller. Where the program computes, that is the background goroutine, with its ports armed.
func (w *Worker) leave() {
	if w.cancel != nil {
		w.cancel()
	}
	switch l := w.server.space.lane; {
	case l.polling || l.roused > 0:
	case !l.standby.Empty():
		l.handOver()
	default:
		l.recruit()
		l.rest()
	}
}

// linger polls for those on standby until there is a message, which it reports, or one of them can go on.
func (s *Server) linger() bool {
	l, o := s.space.lane, &s.idle
	if l.polling || l.roused > 0 || l.standby.Empty() || s.brisk < briskCalls || s.space.freed {
		return false
	}
	o.phase = watching
	l.watches.Push(&o.node)
	if l.pollFor(context.Background(), o, &timeLimit{timeout: lingerTime}); o.phase == watching {
		l.watches.Remove(&o.node)
	}
	o.phase, o.err = idle, nil
	return s.space.Pending() > 0
}

type lingering Server

func (s *lingering) Ready() bool  { return s.space.Pending() > 0 || s.space.lane.roused > 0 }
func (*lingering) String() string { return "a call" }
