package lci

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// A protocol is how a post treats the caller's buffer.
type protocol uint8

const (
	inject     protocol = iota // done with it at once, and needs no packet
	bufferCopy                 // done with it at once, while the pool has a packet
	zeroCopy                   // keeps it until the operation completes
)

func (p *post) protocol(opt *Options) protocol {
	switch size := len(p.buffer); {
	case opt.ForceZcopy || len(opt.Buffers) > 0 || p.kind == kindGet:
		return zeroCopy
	case size <= p.device.attr.NetContext.attr.MaxInjectSize && p.fitsImmediate():
		return inject
	case size <= p.pool.payload:
		return bufferCopy
	}
	return zeroCopy
}

// sendsInline reports whether a message with only the commonest options is valid, and may skip the general path if it
// can leave at once. One that might be a upacket may not, since the post must take that over.
func (d *Device) sendsInline(rank, size int) bool {
	return d != nil && uint(rank) < uint(d.rt.size) && size <= d.maxInline &&
		d.pool.lent.Load() == 0 && d.pool.available.Load() > 0 && !d.endpoint.freed.Load() && d.stage.Load() == open
}

// plainDevice returns the device of a post that has only the commonest options, and nil for any other.
func (rt *Runtime) plainDevice(opt *Options) *Device {
	switch {
	case opt.Endpoint != nil || opt.PacketPool != nil || opt.MR != nil || opt.Buffers != nil || opt.NoDone ||
		opt.ForceZcopy || opt.CompSemantic != SemanticBuffer || opt.MatchingPolicy != MatchRankTag ||
		opt.RBuffers != nil || opt.RMR.key != 0 || opt.RemoteDisp != 0 || opt.RemoteComp != 0:
		return nil
	case opt.Device == nil:
		return rt.device
	case opt.Device.rt != rt:
		return nil
	}
	return opt.Device
}

func (p *post) fitsImmediate() bool {
	a := &p.device.rt.attr
	return p.net || p.tag>>uint8(a.ImmNBitsTag)|uint64(p.rcomp)>>uint8(a.ImmNBitsRcomp) == 0
}

func (p *post) space() *engine.Space {
	if p.kind == kindSend || p.kind == kindNetSend {
		return p.device.inbox.Matched
	}
	return p.device.inbox.Active
}

// transmit starts anything but a receive.
func (p *post) transmit(ctx context.Context, opt *Options, status *Status) (err error) {
	var upacket *packet
	if p.kind != kindGet && !p.net {
		upacket = p.pool.reclaim(p.buffer)
	}
	how, sent := p.protocol(opt), false
	switch {
	case how == bufferCopy && p.retry && upacket == nil && p.pool.available.Load() == 0:
		status.Code = RetryNoPacket
	case p.kind >= kindPut:
		status.Code = p.admitTransfer()
	case how != zeroCopy && opt.CompSemantic == SemanticBuffer:
		status.Code, sent = p.sendAtOnce()
	}
	switch {
	case sent:
		p.describe(opt, status)
		if upacket != nil {
			status.data = nil
			upacket.release()
		}
		return nil
	case !status.Code.IsRetry():
		var started bool
		if started, err = p.launch(ctx, opt, how, upacket, status); started {
			return err
		}
	}
	if upacket != nil {
		upacket.relend()
	}
	return err
}

func (p *post) describe(opt *Options, status *Status) {
	status.Rank, status.Tag, status.UserContext = p.rank, p.tag, opt.UserContext
	status.Size, status.data = len(p.buffer), p.buffer
}

// sendAtOnce is the path of nearly every short message. Unless it sent this one or answers retry, the code is what
// the post should answer once it has copied it.
func (p *post) sendAtOnce() (code Code, sent bool) {
	switch p.space().TrySend(p.rank, p.tag, uint64(newHeader(p.kind, p.rcomp)), p.buffer) {
	case engine.Clear:
		return Done, true
	case engine.NoRoom:
		return p.refusal(), false
	case engine.NoCredit:
		// A send must go on all the same, since the receiver may want it before those that hold the credit.
		if p.kind == kindAM {
			return p.refusal(), false
		}
	}
	return Done, false
}

func (p *post) admitTransfer() Code {
	d := p.device
	if d.transfers.Load() >= int64(d.attr.NetMaxSends) {
		return p.refusal()
	}
	if p.signal() != 0 {
		if h := d.inbox.Active.Backpressure(p.rank, wire.WordSize); h == engine.NoRoom || h == engine.NoCredit {
			return p.refusal()
		}
	}
	return Done
}

// refusal is the code of an operation that cannot start yet.
func (p *post) refusal() Code {
	switch {
	case !p.retry:
		return DoneBacklog
	case p.endpoint.backlogged(p.rank, 0) > 0:
		return RetryBacklog
	}
	return RetryNoMem
}

// signal returns the header of the message that follows a put or get, or zero.
func (p *post) signal() header {
	switch {
	case p.kind < kindPut || p.rcomp == 0:
		return 0
	case p.net:
		return newHeader(kindNetSignal, 0)
	}
	return newHeader(kindSignal, p.rcomp)
}

// spare returns a copy of the buffer that o owns, if the pool allows one.
func (p *post) spare(o *operation, how protocol, backlog bool) (data []byte, ok bool) {
	if how != inject || p.kind != kindPut || backlog {
		// A send may keep its packet until it is received. If sends could take them all, two ranks could each wait for a
		// packet before posting the receive that the other needs.
		leave := 0
		if p.kind == kindSend {
			leave = (p.pool.attr.NPackets + 1) / 2
		}
		if len(p.buffer) > p.pool.payload || !p.pool.reserve(leave) {
			return p.buffer, false
		}
		o.reserved = p.pool
	}
	if cap(o.copy) > 2*len(p.buffer)+cpu.LineSize {
		o.copy = nil
	}
	o.copy = append(o.copy[:0], p.buffer...)
	return o.copy, true
}

// maxBacklog is how many operations a device takes beyond NetMaxCQEs, from posts that may not answer retry.
const maxBacklog = 1 << 16

// launch makes an operation of the post. On entry status.Code says whether it has been refused once already.
func (p *post) launch(ctx context.Context, opt *Options, how protocol, upacket *packet, status *Status) (started bool, err error) {
	// An operation that has a copy goes on by itself, and the post is done.
	copied := how != zeroCopy && opt.CompSemantic == SemanticBuffer
	if excess := p.device.outstanding.Load() - int64(p.device.attr.NetMaxCQEs); excess >= 0 {
		switch status.Code = p.refusal(); {
		case p.retry:
			return false, nil
		case excess < maxBacklog:
		case p.kind == kindSend && !p.blocks: // which might wait for a receive that the peer posts only after its own sends
			status.Code = Retry
			return false, p.failure(fault.New(fault.ErrNoMemory, "the backlog is full, with %d operations", maxBacklog))
		default:
			p.blocks, copied = true, false
		}
	}
	backlog := status.Code == DoneBacklog
	o := p.device.newOperation()
	o.errand, o.endpoint = p.errand, p.endpoint
	p.describe(opt, &o.status)
	data := p.buffer
	switch {
	case upacket != nil:
		o.packet, o.status.data = upacket, nil
	case len(opt.Buffers) > 0:
		o.status.Buffers, o.status.Size = dataOf(opt.Buffers)
	case copied:
		if data, copied = p.spare(o, how, backlog); !copied && p.retry && p.kind != kindSend {
			o.recycle()
			status.Code = RetryNoPacket
			return false, nil
		}
		backlog = backlog || !copied && !p.retry
	}

	if p.kind == kindPut && opt.CompSemantic == SemanticBuffer {
		p.device.inbox.ReportLostPuts()
	}
	first := p.start(o, data, opt, how, engine.NoQueue)
	if first.Refused() && !p.retry {
		first, backlog = p.start(o, data, opt, how, 0), true
	}
	if err := first.Err(); err != nil {
		if upacket != nil {
			o.packet = nil
		}
		o.recycle()
		if first.Refused() {
			status.Code = p.refusal()
			return false, nil
		}
		status.Code = Retry
		return false, p.failure(cause(err))
	}

	o.begin(backlog, opt.CompSemantic == SemanticNetwork && p.kind != kindGet)
	o.join.Add(first)
	p.startRest(o, opt)
	code := Done
	if backlog {
		code = DoneBacklog
	}
	switch {
	case copied:
		*status = o.status
		status.Code = code
		o.release()
	case p.blocks:
		*status, err = o.await(ctx, &o.errand, countedAs[p.kind])
	default:
		o.comp, status.Code = p.comp, code-Done+Posted
		o.release()
	}
	return true, err
}

// start begins the message, or the first part of the transfer.
func (p *post) start(o *operation, data []byte, opt *Options, how protocol, mode engine.Mode) engine.Request {
	if p.kind >= kindPut {
		if len(opt.Buffers) > 0 {
			return p.move(opt.Buffers[0].Data, opt.RBuffers[0], mode)
		}
		return p.move(data, p.remote, mode)
	}
	h := newHeader(p.kind, p.rcomp)
	if len(opt.Buffers) > 0 {
		data, h = joinParts(o.status.Buffers), h|flagList
	}
	switch {
	case how == zeroCopy:
		mode, h = mode|engine.Synchronous, h|flagRendezvous
	case mode != 0 && p.space().Backpressure(p.rank, len(data)) != engine.NoRoom:
		mode = 0 // NoQueue would refuse it for want of credit too, where it can be announced
	}
	return p.space().StartSend(p.rank, p.tag, uint64(h), data, mode)
}

func (p *post) move(data []byte, at RBuffer, mode engine.Mode) engine.Request {
	remote := p.device.lane.Refer(p.rank, engine.Handle{Key: at.RMR.key, Size: at.RMR.size})
	if p.kind == kindGet {
		return remote.GetAs(observe.LCIGet, at.Disp, data, mode)
	}
	if p.signal() != 0 {
		mode |= engine.More
	}
	return remote.PutAs(observe.LCIPut, at.Disp, data, mode)
}

// startRest begins what follows an accepted first part, none of which may be refused any more.
func (p *post) startRest(o *operation, opt *Options) {
	if p.kind < kindPut {
		return
	}
	if len(p.buffer) > 0 {
		o.keys = wire.AppendWords(o.keys, p.remote.RMR.key)
	}
	for i, at := range opt.RBuffers {
		if i == 0 || at.RMR.key != opt.RBuffers[i-1].RMR.key {
			o.keys = wire.AppendWords(o.keys, at.RMR.key)
		}
		if i > 0 {
			o.join.Add(p.move(opt.Buffers[i].Data, at, 0))
		}
	}
	switch h := uint64(p.signal()); {
	case h == 0:
	case p.kind == kindPut:
		o.join.Add(p.space().StartSend(p.rank, p.tag, h, o.keys, 0))
	default:
		o.join.Add(p.space().StartSendAfterGets(p.rank, p.tag, h, o.keys))
	}
}
