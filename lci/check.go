package lci

import (
	"cmp"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// resolve checks a post, and finds the resources that it uses.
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
	if err := p.checkOptions(opt); err != nil {
		return err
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
	case p.device.stage.Load() == sealed:
		return errSealed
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

// checkOptions refuses those that the post would not honour.
func (p *post) checkOptions(opt *Options) error {
	switch {
	case opt.Tag != 0 && opt.Tag != p.tag:
		return invalid("Options.Tag names another tag, %d", opt.Tag)
	case opt.RemoteComp != 0 && opt.RemoteComp != p.rcomp:
		return invalid("Options.RemoteComp names a remote completion, %d, that this call would not signal", opt.RemoteComp)
	case opt.RemoteDisp != 0 && opt.RemoteDisp != p.remote.Disp:
		return invalid("Options.RemoteDisp names a displacement, %d, that this call would not use", opt.RemoteDisp)
	case opt.RMR != RMR{} && opt.RMR != p.remote.RMR:
		return invalid("Options.RMR names remote memory that this call would not use")
	case len(opt.RBuffers) > 0 && (p.kind < kindPut || p.remote != RBuffer{}):
		return invalid("Options.RBuffers is for a put or get with no other remote memory or displacement")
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
	case p.device.lane.Refused(p.rank, r.key):
		return errDeregistered
	}
	return nil
}
