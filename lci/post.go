package lci

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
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

// Options are the optional arguments of a post. A call ignores those that it takes as arguments or has no use for.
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
// Every post returns a retry status with an error that kept it from starting. It uses ctx only if it blocks.
func (rt *Runtime) PostSend(ctx context.Context, rank int, buffer []byte, tag uint64, comp Comp, opt *Options) (status Status, err error) {
	opt = orNone(opt)
	if e := rt.matching; e != nil && opt.MatchingEngine == nil && opt.MatchingPolicy == MatchRankTag && !e.freed.Load() {
		if d := rt.plainDevice(opt); d.sendsInline(rank, len(buffer)) && tag != AnyTag &&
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
	err = rt.post(ctx, &post{errand: errand{kindRecv, rank, tag}, buffer: buffer, comp: comp}, orNone(opt), &status)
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
// place.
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
	case dir == In && opt.RemoteComp != 0:
		return Status{Code: Retry}, invalid("a receive cannot have a remote completion")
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

func (p *post) resolve(rt *Runtime, opt *Options) (err error) {
	if p.device, err = rt.deviceFor(opt.Device, opt.Endpoint); err != nil {
		return err
	}
	p.endpoint = cmp.Or(opt.Endpoint, p.device.endpoint)
	p.blocks, p.retry = opt.NoPosted || isNull(p.comp), !opt.NoRetry && p.comp != nil
	switch {
	case uint(p.rank) >= uint(rt.size) && (p.rank != AnySource || p.kind != kindRecv):
		return invalid("the job has ranks 0 to %d", rt.size-1)
	case opt.NoDone && p.blocks:
		return invalid("a post must be allowed to answer done or posted")
	case opt.MatchingPolicy >= policies || opt.CompSemantic > SemanticNetwork:
		return invalid("there is no such matching policy or completion semantic")
	}
	if p.pool = cmp.Or(opt.PacketPool, rt.pool, p.device.pool); p.pool != p.device.pool {
		if err := p.pool.Register(p.device); err != nil {
			return err
		}
	}
	if opt.MR != nil || opt.Buffers != nil || len(p.buffer) > p.device.attr.NetContext.attr.MaxMsgSize {
		if err := p.checkBuffers(opt); err != nil {
			return err
		}
	}
	switch {
	case p.kind == kindRecv:
		return nil
	case p.endpoint == nil:
		return invalid("no endpoint was named, and the device has no default one")
	case p.endpoint.freed.Load():
		return freed("endpoint")
	case p.kind == kindAM && p.rcomp == 0:
		return invalid("it needs a remote completion")
	case p.kind == kindSend:
		return p.addressEngine(rt, opt)
	case p.kind >= kindPut:
		return p.checkTransfer(rt, opt)
	}
	return nil
}

func (p *post) addressEngine(rt *Runtime, opt *Options) error {
	e, err := rt.engineFor(opt.MatchingEngine)
	switch {
	case err != nil:
		return err
	case p.tag == AnyTag:
		return invalid("only a receive can have a wildcard")
	}
	p.rcomp = e.first + Rcomp(opt.MatchingPolicy)
	return nil
}

func (p *post) checkBuffers(opt *Options) error {
	buffers := opt.Buffers
	if len(buffers) == 0 {
		buffers = []Buffer{{p.buffer, opt.MR}}
	} else if len(p.buffer) > 0 {
		return invalid("there is both a buffer and a list of them")
	}
	for _, b := range buffers {
		if most := p.device.attr.NetContext.attr.MaxMsgSize; len(b.Data) > most {
			return invalid("a buffer of %d bytes exceeds MaxMsgSize, %d", len(b.Data), most)
		}
		if err := b.MR.covers(p.device, b.Data); err != nil {
			return err
		}
	}
	return nil
}

// checkTransfer looks at every part of a list, so that a bad one moves nothing.
func (p *post) checkTransfer(rt *Runtime, opt *Options) error {
	switch {
	case p.rcomp != 0 && !p.fitsImmediate():
		return invalid("a signal's tag is at most %d and its remote completion at most %d", rt.attr.MaxImmTag(), rt.attr.MaxImmRcomp())
	case len(opt.Buffers) != len(opt.RBuffers):
		return invalid("there are %d local buffers and %d remote ones", len(opt.Buffers), len(opt.RBuffers))
	case len(opt.Buffers) == 0:
		return p.checkRemote(p.remote, len(p.buffer))
	}
	for i, at := range opt.RBuffers {
		if err := p.checkRemote(at, len(opt.Buffers[i].Data)); err != nil {
			return err
		}
	}
	return nil
}

func (p *post) checkRemote(at RBuffer, size int) error {
	switch r := at.RMR; {
	case r == RMR{}:
		return invalid("it needs remote memory")
	case r.device != p.device.UID():
		return invalid("the remote memory is registered with another device")
	case r.rank != uint64(p.rank):
		return invalid("the remote memory belongs to rank %d", r.rank)
	case at.Disp < 0 || size > r.Size()-at.Disp:
		return fault.New(fault.ErrBounds, "%d bytes at displacement %d are outside its %d", size, at.Disp, r.size)
	}
	return nil
}
