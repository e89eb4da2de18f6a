package lci

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// ANY_SOURCE and ANY_TAG, for a receive, override Options.MatchingPolicy, so they match only sends whose policy leaves the same
// things out.
const (
	AnySource        = -1
	AnyTag    uint64 = 1<<64 - 1
)

// A Direction says which way a post's data goes.
type Direction uint8

// The directions.
const (
	Out Direction = iota
	In
)

// A CompSemantic says when an outgoing operation is complete.
type CompSemantic uint8

// The semantics.
const (
	SemanticBuffer  CompSemantic = iota // the source may be reused
	SemanticNetwork                     // the data has reached the peer, too
)

// Options are the optional arguments of a post. A call refuses those that contradict its arguments or would make it
// another operation, and ignores those that have no bearing on it.
type Options struct {
	// Device and Endpoint default to each other, and then to the runtime's.
	Device   *Device
	Endpoint *Endpoint
	// PacketPool defaults to the runtime's, and then to the device's.
	PacketPool     *PacketPool
	MatchingEngine *MatchingEngine
	// MR is the registered memory that the buffer lies in. It is checked, but never needed.
	MR *MR
	// UserContext comes back in the status.
	UserContext any
	// Buffers stands in for the buffer, which must then be empty. A put or get needs as many RBuffers.
	Buffers  []Buffer
	RBuffers []RBuffer

	// RMR and RemoteDisp make PostComm a put or get.
	RMR        RMR
	RemoteDisp int
	Tag        uint64
	// RemoteComp makes PostComm an active message, and adds a signal to a put or get.
	RemoteComp Rcomp

	MatchingPolicy MatchingPolicy
	CompSemantic   CompSemantic
	// NoDone (!allow_done) signals even an immediate result to the completion object, and answers posted.
	NoDone bool
	// NoPosted (!allow_posted) makes progress until the operation is done, or until ctx ends and cancels it.
	NoPosted bool
	// NoRetry (!allow_retry) puts an operation that cannot start yet in the backlog.
	NoRetry bool
	// ForceZcopy (force_zcopy) sends from the caller's buffer, once the peer is ready for it, however short it is.
	ForceZcopy bool
}

// kind is what a post does, and what a message is. Its values travel.
type kind uint8

const (
	kindSend kind = iota + 1
	kindAM
	kindSignal    // of a put or get
	kindNetSend   // for NetPostRecv
	kindNetSignal // of a put with immediate data
	kindRecv
	kindPut
	kindGet
)

var verbs = [...]string{
	kindSend: "send to", kindAM: "active message to", kindNetSend: "send to", kindRecv: "receive from",
	kindPut: "put to", kindGet: "get from",
}

var countedAs = [...]observe.Kind{
	kindSend: observe.LCISend, kindAM: observe.LCIActive, kindSignal: observe.LCISignal, kindNetSend: observe.LCISend,
	kindNetSignal: observe.LCISignal, kindRecv: observe.LCIReceive, kindPut: observe.LCIPut, kindGet: observe.LCIGet,
}

// countMessage says what a message counts as, and how much of it is the program's data.
func countMessage(value uint64, size int, arrival bool) (observe.Kind, int) {
	k := header(value).kind()
	if k == kindSignal || k == kindNetSignal {
		size = 0
	}
	switch {
	case !arrival:
		return countedAs[k], size
	case k == kindSend || k == kindNetSend:
		return observe.LCIReceive, size
	}
	return observe.LCIArrival, size
}

// A header is the word that travels beside a message's tag: a remote completion, a kind and flags.
type header uint64

const (
	kindShift             = 32
	flagList       header = 1 << 40 // the payload is joinParts of a list
	flagRendezvous header = 1 << 41
)

func newHeader(k kind, r Rcomp) header { return header(k)<<kindShift | header(r) }
func (h header) kind() kind            { return kind(h >> kindShift) }
func (h header) rcomp() Rcomp          { return Rcomp(h) }

// An errand is enough of a post to describe it.
type errand struct {
	kind kind
	rank int
	tag  uint64
}

func (e *errand) String() string {
	who, which := "any rank", "any tag"
	if e.rank != AnySource || e.kind != kindRecv {
		who = fmt.Sprintf("rank %d", e.rank)
	}
	if e.tag != AnyTag {
		which = fmt.Sprintf("tag %d", e.tag)
	}
	return fmt.Sprintf("%s %s, %s", verbs[e.kind], who, which)
}

func (e errand) failure(err error) error { return fmt.Errorf("%v: %w", &e, err) }

// A post is the arguments of one call, and what they resolve to.
type post struct {
	errand
	buffer []byte
	comp   Comp
	rcomp  Rcomp
	remote RBuffer
	net    bool // from the network layer

	device        *Device
	endpoint      *Endpoint
	pool          *PacketPool
	blocks, retry bool
}

var noOptions Options

// PostSend (post_send) sends a message that a receive will match.
//
// Every post returns a retry status with an error that kept it from starting. It uses ctx only if it blocks,
// and can be repeated if ctx ends, unless the status is posted: then it has left, and only its confirmation was cut short.
func (rt *Runtime) PostSend(ctx context.Context, rank int, buffer []byte, tag uint64, comp Comp, opt *Options) (status Status, err error) {
	opt = orNone(opt)
	if e := rt.matching; e != nil && opt.MatchingEngine == nil && opt.MatchingPolicy == MatchRankTag && !e.freed.Load() {
		if d := rt.plainDevice(opt); d.sendsInline(rank, len(buffer)) && tag != AnyTag && opt.Tag == 0 &&
			d.inbox.Matched.TrySend(rank, tag, uint64(newHeader(kindSend, e.first)), buffer) == engine.Clear {
			status.Rank, status.Tag, status.UserContext, status.Size, status.data = rank, tag, opt.UserContext, len(buffer), buffer
			return status, nil
		}
	}
	err = rt.post(ctx, &post{errand: errand{kindSend, rank, tag}, buffer: buffer, comp: comp}, opt, &status)
	return status, err
}

// PostRecv (post_recv) receives a message. It never answers retry. A message that is too long fills the buffer, is
// consumed, and fails the receive with ErrTruncated.
func (rt *Runtime) PostRecv(ctx context.Context, rank int, buffer []byte, tag uint64, comp Comp, opt *Options) (status Status, err error) {
	opt = orNone(opt)
	if e := rt.matching; e != nil && opt.MatchingEngine == nil && opt.Tag == 0 && !e.freed.Load() {
		if d := rt.plainDevice(opt); d != nil && uint(rank) < uint(rt.size) && tag != AnyTag &&
			len(buffer) <= d.attr.NetContext.attr.MaxMsgSize && (isNull(comp) || d.answers.likely()) {
			size, ok := d.inbox.TryReceive(rank, tag, uint64(newHeader(kindSend, e.first)), buffer, &e.waiting)
			if d.answers.learn(ok); ok {
				status.Rank, status.Tag, status.UserContext, status.Device, status.Size, status.data = rank, tag, opt.UserContext, d, size, buffer[:size]
				return status, nil
			}
		}
	}
	err = rt.post(ctx, &post{errand: errand{kindRecv, rank, tag}, buffer: buffer, comp: comp}, opt, &status)
	return status, err
}

// PostAM (post_am) sends an active message, of any size, to a completion object of the peer's.
func (rt *Runtime) PostAM(ctx context.Context, rank int, buffer []byte, comp Comp, remote Rcomp, opt *Options) (status Status, err error) {
	d := rt.device
	if opt == nil {
		opt = &noOptions
	} else {
		d = rt.plainDevice(opt)
	}
	if d.sendsInline(rank, len(buffer)) && remote != 0 &&
		d.inbox.Active.TrySend(rank, opt.Tag, uint64(newHeader(kindAM, remote)), buffer) == engine.Clear {
		status.Rank, status.Tag, status.UserContext, status.Size, status.data = rank, opt.Tag, opt.UserContext, len(buffer), buffer
		return status, nil
	}
	err = rt.post(ctx, &post{errand: errand{kindAM, rank, opt.Tag}, buffer: buffer, comp: comp, rcomp: remote}, opt, &status)
	return status, err
}

// PostPut (post_put) writes buffer at disp bytes into the peer's memory. Options.RemoteComp is signalled once it is in
// place. If the memory has been deregistered that signal has an error, as has the put under SemanticNetwork. A put that
// was done before that is known is reported by Progress, or else by Device.Free.
func (rt *Runtime) PostPut(ctx context.Context, rank int, buffer []byte, comp Comp, disp int, rmr RMR, opt *Options) (Status, error) {
	return rt.transfer(ctx, kindPut, rank, buffer, comp, RBuffer{disp, rmr}, orNone(opt))
}

// PostGet (post_get) fills buffer from disp bytes into the peer's memory. Options.RemoteComp is signalled once that has
// been read.
func (rt *Runtime) PostGet(ctx context.Context, rank int, buffer []byte, comp Comp, disp int, rmr RMR, opt *Options) (Status, error) {
	return rt.transfer(ctx, kindGet, rank, buffer, comp, RBuffer{disp, rmr}, orNone(opt))
}

func (rt *Runtime) transfer(ctx context.Context, k kind, rank int, buffer []byte, comp Comp, at RBuffer, opt *Options) (status Status, err error) {
	p := post{errand: errand{k, rank, opt.Tag}, buffer: buffer, comp: comp, rcomp: opt.RemoteComp, remote: at}
	err = rt.post(ctx, &p, opt, &status)
	return status, err
}

// PostComm (post_comm) is a put or get if the options name remote memory, else an active message if they name a remote
// completion, and else a send or receive.
func (rt *Runtime) PostComm(ctx context.Context, dir Direction, rank int, buffer []byte, comp Comp, opt *Options) (Status, error) {
	opt = orNone(opt)
	switch remote := opt.RMR != (RMR{}) || len(opt.RBuffers) > 0; {
	case dir > In:
		return Status{Code: Retry}, invalid("there is no direction %d", dir)
	case remote && dir == Out:
		return rt.PostPut(ctx, rank, buffer, comp, opt.RemoteDisp, opt.RMR, opt)
	case remote:
		return rt.PostGet(ctx, rank, buffer, comp, opt.RemoteDisp, opt.RMR, opt)
	case dir == In:
		return rt.PostRecv(ctx, rank, buffer, opt.Tag, comp, opt)
	case opt.RemoteComp != 0:
		return rt.PostAM(ctx, rank, buffer, comp, opt.RemoteComp, opt)
	}
	return rt.PostSend(ctx, rank, buffer, opt.Tag, comp, opt)
}

func orNone(opt *Options) *Options { return cmp.Or(opt, &noOptions) }

func (rt *Runtime) post(ctx context.Context, p *post, opt *Options, status *Status) (err error) {
	switch err = p.resolve(rt, opt); {
	case err != nil:
		status.Code, err = Retry, p.failure(err)
	case p.kind == kindRecv:
		err = p.receive(ctx, opt, status)
	default:
		err = p.transmit(ctx, opt, status)
	}
	if opt.NoDone && status.Code.IsDone() {
		code := status.Code - Done + Posted
		status.Code = Done
		p.device.signal(p.comp, status)
		*status = Status{Code: code}
		return nil
	}
	return err
}
