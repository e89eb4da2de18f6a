package lci

import (
	"context"
	"sync"
	"sync/atomic"
)

// A NetOpcode says what a NetStatus reports.
type NetOpcode uint8

// The opcodes.
const (
	NetSend NetOpcode = iota + 1
	NetRecv
	NetWrite
	NetRemoteWrite // a peer's put with immediate data has landed
	NetRead
)

// A NetStatus (net_status_t) is a completion of the network layer.
type NetStatus struct {
	Opcode      NetOpcode
	Rank        int
	Length      int
	ImmData     uint32
	UserContext any
	Err         error
}

// NetOptions are the optional arguments of the network layer's posts.
type NetOptions struct {
	// MR is the registered memory that the buffer lies in. It is checked, but never needed.
	MR          *MR
	UserContext any
}

const maxPolls = 32

// netLayer is a device's queue of raw completions, and its raw receives, which any raw send matches.
type netLayer struct {
	matching MatchingEngine
	receives atomic.Int64 // posted, and not completed
	length   atomic.Int64 // of the queue

	mu    sync.Mutex
	queue []NetStatus
}

func (n *netLayer) push(opcode NetOpcode, st *Status) {
	if opcode == NetRecv {
		n.receives.Add(-1)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queue = append(n.queue, NetStatus{opcode, st.Rank, st.Size, uint32(st.Tag), st.UserContext, st.Err})
	n.length.Add(1)
}

type netComp struct {
	layer  *netLayer
	opcode NetOpcode // zero for a short post, which reports nothing
}

func (c netComp) Signal(st Status) error {
	if c.opcode != 0 {
		c.layer.push(c.opcode, &st)
	}
	return nil
}

// NetPollCQ (net_poll_cq) makes progress, and takes up to polls completions of the network layer, from 1 to 32. It
// returns how many, and copies them to statuses unless that is nil. Its error is that of Progress.
func (d *Device) NetPollCQ(polls int, statuses []NetStatus) (int, error) {
	if polls < 1 || polls > maxPolls || statuses != nil && len(statuses) < polls {
		return 0, invalid("cannot poll for %d completions: the most is %d, and they must fit in the statuses", polls, maxPolls)
	}
	n := &d.net
	if n.length.Load() == 0 {
		if _, err := d.Progress(); err != nil {
			return 0, err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	taken := n.queue[:min(polls, len(n.queue))]
	copy(statuses, taken)
	clear(taken)
	n.queue = n.queue[len(taken):]
	n.length.Add(-int64(len(taken)))
	return len(taken), nil
}

// NetPostRecv (net_post_recv) posts a buffer for the next raw send from any rank. It completes as NetRecv.
func (d *Device) NetPostRecv(buffer []byte, opt *NetOptions) (Code, error) {
	if d.net.receives.Add(1) > int64(d.attr.NetMaxRecvs) {
		d.net.receives.Add(-1)
		return RetryNoMem, nil
	}
	code, err := d.netPost(nil, &post{errand: errand{kindRecv, AnySource, AnyTag}, buffer: buffer}, NetRecv, opt)
	if code.IsRetry() {
		d.net.receives.Add(-1)
	}
	return code, err
}

func (d *Device) netPost(ep *Endpoint, p *post, opcode NetOpcode, opt *NetOptions) (Code, error) {
	short := opcode == 0
	switch most := d.attr.NetContext.attr.MaxInjectSize; {
	case short && len(p.buffer) > most:
		return Retry, p.failure(invalid("%d bytes exceed MaxInjectSize, %d", len(p.buffer), most))
	case !short && d.net.length.Load() >= int64(d.attr.NetMaxCQEs):
		return RetryNoMem, nil
	}
	o := given(opt)
	options := Options{Device: d, Endpoint: ep, PacketPool: d.pool, MR: o.MR, UserContext: o.UserContext, NoDone: !short}
	if opcode == NetWrite {
		options.CompSemantic = SemanticNetwork
	}
	p.net, p.comp = true, netComp{&d.net, opcode}
	var status Status
	err := d.rt.post(context.Background(), p, &options, &status)
	return status.Code, err
}

// NetPostSends (net_post_sends) sends up to MaxInjectSize bytes to a raw receive. It is done or retry, and has no
// completion.
func (ep *Endpoint) NetPostSends(rank int, buffer []byte, imm uint32) (Code, error) {
	return ep.device.netPost(ep, &post{errand: errand{kindNetSend, rank, uint64(imm)}, buffer: buffer}, 0, nil)
}

// NetPostSend (net_post_send) sends to a raw receive, and completes as NetSend.
func (ep *Endpoint) NetPostSend(rank int, buffer []byte, imm uint32, opt *NetOptions) (Code, error) {
	return ep.device.netPost(ep, &post{errand: errand{kindNetSend, rank, uint64(imm)}, buffer: buffer}, NetSend, opt)
}

func rawTransfer(k kind, rank int, buffer []byte, offset int, rmr RMR) *post {
	return &post{errand: errand{kind: k, rank: rank}, buffer: buffer, remote: RBuffer{offset, rmr}}
}

// withImmediate adds a signal, which goes to no remote completion in particular.
func (p *post) withImmediate(imm uint32) *post {
	p.tag, p.rcomp = uint64(imm), MaxRcomp
	return p
}

// NetPostPuts (net_post_puts) writes up to MaxInjectSize bytes. It is done or retry, and has no completion.
func (ep *Endpoint) NetPostPuts(rank int, buffer []byte, offset int, rmr RMR) (Code, error) {
	return ep.device.netPost(ep, rawTransfer(kindPut, rank, buffer, offset, rmr), 0, nil)
}

// NetPostPutImms (net_post_putImms) is NetPostPuts that raises NetRemoteWrite at the peer.
func (ep *Endpoint) NetPostPutImms(rank int, buffer []byte, offset int, rmr RMR, imm uint32) (Code, error) {
	return ep.device.netPost(ep, rawTransfer(kindPut, rank, buffer, offset, rmr).withImmediate(imm), 0, nil)
}

// NetPostPut (net_post_put) writes to the peer's memory, and completes as NetWrite once the data is there.
func (ep *Endpoint) NetPostPut(rank int, buffer []byte, offset int, rmr RMR, opt *NetOptions) (Code, error) {
	return ep.device.netPost(ep, rawTransfer(kindPut, rank, buffer, offset, rmr), NetWrite, opt)
}

// NetPostPutImm (net_post_putImm) is NetPostPut that raises NetRemoteWrite at the peer.
func (ep *Endpoint) NetPostPutImm(rank int, buffer []byte, offset int, rmr RMR, imm uint32, opt *NetOptions) (Code, error) {
	return ep.device.netPost(ep, rawTransfer(kindPut, rank, buffer, offset, rmr).withImmediate(imm), NetWrite, opt)
}

// NetPostGet (net_post_get) reads the peer's memory, and completes as NetRead.
func (ep *Endpoint) NetPostGet(rank int, buffer []byte, offset int, rmr RMR, opt *NetOptions) (Code, error) {
	return ep.device.netPost(ep, rawTransfer(kindGet, rank, buffer, offset, rmr), NetRead, opt)
}
