//go:build linux

package main

// #include "lci_shared.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/lci"
)

// An lciOperation is its own completion object. Once it is posted, another thread may free it at any time.
type lciOperation C.struct_yonder_lci_operation

func bytesOf(part *C.struct_yonder_lci_part) []byte {
	return unsafe.Slice((*byte)(part.base), part.size)
}

func (op *lciOperation) target() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(op))) }

func (op *lciOperation) record(st *lci.Status) {
	if op.action != C.YONDER_LCI_RECV {
		return
	}
	op.rank, op.tag, op.data.size = C.int(st.Rank), C.uint64_t(st.Tag), C.size_t(st.Size)
	for i, buffer := range st.Buffers {
		unsafe.Slice(op.parts, op.part_count)[i].size = C.size_t(len(buffer))
	}
}

// Signal queues the operation's end, at the device whose progress has brought it about.
func (op *lciOperation) Signal(st lci.Status) error {
	d, e := (*lciDevice)(op.device), lciEvent{target: op.target(), kind: C.YONDER_LCI_COMPLETION}
	if st.Device != nil {
		d = deviceOf(&st)
	}
	if op.record(&st); st.Err != nil {
		e = failureEvent(op.target(), st.Err)
	}
	d.push(&e, nil)
	return nil
}

func (op *lciOperation) addParts(d *lciDevice, opt *lci.Options) error {
	parts := unsafe.Slice(op.parts, op.part_count)
	for i := range parts {
		opt.Buffers = append(opt.Buffers, lci.Buffer{Data: bytesOf(&parts[i])})
		if op.action >= C.YONDER_LCI_PUT {
			r, err := d.remote(int(op.rank), &parts[i].remote)
			if err != nil {
				return err
			}
			opt.RBuffers = append(opt.RBuffers, lci.RBuffer{Disp: int(parts[i].remote.disp), RMR: r})
		}
	}
	return nil
}

// yonder_lci_post returns an lci.Code.
//
//export yonder_lci_post
func yonder_lci_post(c *C.struct_yonder_lci_operation, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	op, d, ctx := (*lciOperation)(c), (*lciDevice)(c.device), context.Background()
	rank, data, tag := int(op.rank), bytesOf(&op.data), uint64(op.tag)
	opt := lci.Options{
		Device: d.Device, Endpoint: (*lci.Endpoint)(op.endpoint), PacketPool: (*lci.PacketPool)(op.pool),
		MatchingEngine: (*lci.MatchingEngine)(op.engine), MatchingPolicy: lci.MatchingPolicy(op.policy),
		NoRetry: bool(op.no_retry), ForceZcopy: bool(op.zero_copy),
	}
	if op.confirms {
		opt.CompSemantic = lci.SemanticNetwork
	}
	var (
		st     lci.Status
		memory lci.RMR
		err    error
	)
	if op.part_count > 0 {
		err = op.addParts(d, &opt)
	} else if op.action >= C.YONDER_LCI_PUT {
		memory, err = d.remote(rank, &op.data.remote)
	}
	switch {
	case err != nil:
	case op.action == C.YONDER_LCI_AM:
		opt.Tag = tag
		st, err = d.rt.PostAM(ctx, rank, data, op, lci.Rcomp(op.rcomp), &opt)
	case op.action == C.YONDER_LCI_SEND:
		st, err = d.rt.PostSend(ctx, rank, data, tag, op, &opt)
	case op.action == C.YONDER_LCI_RECV:
		if st, err = d.rt.PostRecv(ctx, rank, data, tag, op, &opt); st.IsDone() {
			op.record(&st)
		}
	case op.action == C.YONDER_LCI_PUT:
		opt.Tag, opt.RemoteComp = tag, lci.Rcomp(op.rcomp)
		st, err = d.rt.PostPut(ctx, rank, data, op, int(op.data.remote.disp), memory, &opt)
	default:
		opt.Tag, opt.RemoteComp = tag, lci.Rcomp(op.rcomp)
		st, err = d.rt.PostGet(ctx, rank, data, op, int(op.data.remote.disp), memory, &opt)
	}
	if d.stir(); err != nil {
		return lciResult(err, failure)
	}
	return C.int(st.Code)
}

//export yonder_lci_collective
func yonder_lci_collective(c *C.struct_yonder_lci_operation, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	op, d, ctx := (*lciOperation)(c), (*lciDevice)(c.device), context.Background()
	defer d.stir()
	opt := &lci.CollectiveOptions{Device: d.Device, Comp: op, Algorithm: lci.Algorithm(op.algorithm)}
	if op.confirms {
		opt.CompSemantic = lci.SemanticNetwork
	}
	switch dst, src := bytesOf(&op.data), bytesOf(&op.source); op.action {
	case C.YONDER_LCI_BARRIER:
		return lciResult(d.rt.Barrier(ctx, opt), failure)
	case C.YONDER_LCI_BROADCAST:
		return lciResult(lci.Broadcast(ctx, d.rt, dst, int(op.rank), opt), failure)
	case C.YONDER_LCI_ALLGATHER:
		return lciResult(lci.Allgather(ctx, d.rt, src, dst, opt), failure)
	case C.YONDER_LCI_ALLTOALL:
		return lciResult(lci.Alltoall(ctx, d.rt, src, dst, opt), failure)
	}
	return lciResult(op.startReduction(d), failure)
}

// An lciReduction leaves its operator to C++, which package lci has no way to do.
type lciReduction struct {
	job collective.Job
	op  *lciOperation
}

func (op *lciOperation) startReduction(d *lciDevice) error {
	kind := [...]schedule.Kind{schedule.Reduce, schedule.Allreduce, schedule.ReduceScatter}[op.action-C.YONDER_LCI_REDUCE]
	algorithm := [...]schedule.Algorithm{schedule.Auto, schedule.Direct, schedule.Tree, schedule.Ring}[op.algorithm]
	r := &lciReduction{op: op}
	err := d.team.Start(&r.job, &collective.Args{
		Signature: engine.Signature{
			Kind: kind, Algorithm: algorithm, Op: engine.UserOp, Element: dtype.Opaque(int(op.item_size)), Root: int(op.rank),
		},
		Elem: int(op.item_size), Dst: bytesOf(&op.data), Src: bytesOf(&op.source), User: func(_, _, _ []byte) {},
	})
	if err == nil {
		d.reductions.Add(1)
		lent.Store(op, r)
		r.job.Delegate(r)
	}
	return err
}

// Combine queues a step for C++.
func (r *lciReduction) Combine(dst, left, right []byte) {
	e := lciEvent{target: r.op.target(), kind: C.YONDER_LCI_COMBINE, size: C.size_t(len(dst))}
	for i, operand := range [...][]byte{dst, left, right} {
		e.words[i] = C.uintptr_t(layout.Address(operand))
	}
	(*lciDevice)(r.op.device).push(&e, nil)
}

// Complete queues the reduction's end.
func (r *lciReduction) Complete(_ engine.Status, err error) {
	d := (*lciDevice)(r.op.device)
	lent.Delete(r.op)
	_ = r.op.Signal(lci.Status{Err: err})
	d.reductions.Add(-1)
}

//export yonder_lci_combined
func yonder_lci_combined(op *C.struct_yonder_lci_operation, succeeded C.bool) {
	defer contain(nil, 0)
	defer (*lciDevice)(op.device).stir()
	found, _ := lent.Load((*lciOperation)(op))
	r := found.(*lciReduction)
	r.job.Resume(r, bool(succeeded))
}

// yonder_lci_net_post returns an lci.Code. An operation that blocks is a short one, which reports nothing, and one with
// an rcomp has its tag as immediate data.
//
//export yonder_lci_net_post
func yonder_lci_net_post(op *C.struct_yonder_lci_operation, userContext C.uintptr_t, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	d, ep := (*lciDevice)(op.device), (*lci.Endpoint)(op.endpoint)
	defer d.stir()
	if ep == nil {
		ep = d.DefaultEndpoint()
	}
	rank, data, imm, opt := int(op.rank), bytesOf(&op.data), uint32(op.tag), &lci.NetOptions{UserContext: userContext}
	var (
		code   lci.Code
		memory lci.RMR
		err    error
	)
	if op.action >= C.YONDER_LCI_PUT {
		memory, err = d.remote(rank, &op.data.remote)
	}
	switch disp, short := int(op.data.remote.disp), bool(op.blocks); {
	case err != nil:
	case op.action == C.YONDER_LCI_RECV:
		code, err = d.NetPostRecv(data, opt)
	case ep == nil:
		err = invalidCall("no endpoint was named, and the device has no default one")
	case op.action == C.YONDER_LCI_GET:
		code, err = ep.NetPostGet(rank, data, disp, memory, opt)
	case op.action == C.YONDER_LCI_SEND && short:
		code, err = ep.NetPostSends(rank, data, imm)
	case op.action == C.YONDER_LCI_SEND:
		code, err = ep.NetPostSend(rank, data, imm, opt)
	case op.rcomp != 0 && short:
		code, err = ep.NetPostPutImms(rank, data, disp, memory, imm)
	case op.rcomp != 0:
		code, err = ep.NetPostPutImm(rank, data, disp, memory, imm, opt)
	case short:
		code, err = ep.NetPostPuts(rank, data, disp, memory)
	default:
		code, err = ep.NetPostPut(rank, data, disp, memory, opt)
	}
	if err != nil {
		return lciResult(err, failure)
	}
	return C.int(code)
}

// yonder_lci_net_poll returns how many statuses it has filled.
//
//export yonder_lci_net_poll
func yonder_lci_net_poll(device unsafe.Pointer, polls C.size_t, out *C.struct_yonder_lci_net_status, failure *lciFailure) (result C.int) {
	defer contain(&result, -1)
	d := (*lciDevice)(device)
	defer d.stir()
	var statuses [C.YONDER_LCI_EVENTS]lci.NetStatus
	n, err := d.NetPollCQ(int(polls), statuses[:])
	if d.worthReporting(err) {
		return lciResult(err, failure)
	}
	for i, st := range statuses[:n] {
		c := &unsafe.Slice(out, n)[i]
		c.context, _ = st.UserContext.(C.uintptr_t)
		if c.opcode, c.rank, c.length, c.immediate = C.int(st.Opcode), C.int(st.Rank), C.size_t(st.Length), C.uint32_t(st.ImmData); st.Err != nil {
			c.opcode = 0
		}
	}
	return C.int(n)
}
