//go:build linux

package main

// #include "gaspi_shared.h"
import "C"

import (
	"unsafe"

	"github.com/yonder-hpc/yonder/gaspi"
)

//export yonder_gaspi_post
func yonder_gaspi_post(post *C.struct_yonder_gaspi_post) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		if post.is_list {
			return gaspiPostList(p, post)
		}
		rank, queue, id, value := int(post.rank), gaspi.QueueID(post.queue), int(post.id), uint32(post.value)
		if post.count == 0 {
			return p.Notify(gaspi.SegmentID(post.notified), rank, id, value, queue)
		}
		switch t, reads, notifies := gaspiTransfer(post, 0), bool(post.reads), bool(post.notifies); {
		case reads && notifies:
			return p.ReadNotify(t.Local, t.LocalOffset, rank, t.Remote, t.RemoteOffset, t.Size, id, queue)
		case reads:
			return p.Read(t.Local, t.LocalOffset, rank, t.Remote, t.RemoteOffset, t.Size, queue)
		case notifies:
			return p.WriteNotify(t.Local, t.LocalOffset, rank, t.Remote, t.RemoteOffset, t.Size, id, value, queue)
		default:
			return p.Write(t.Local, t.LocalOffset, rank, t.Remote, t.RemoteOffset, t.Size, queue)
		}
	})
}

func gaspiPostList(p *gaspi.Proc, post *C.struct_yonder_gaspi_post) error {
	switch {
	case post.count == 0 || int(post.count) > p.ConfigGet().RWListElemMax:
		return gaspi.ErrCount // the arrays may be shorter
	case post.locals == nil || post.local_offsets == nil || post.remotes == nil || post.remote_offsets == nil || post.sizes == nil:
		return gaspi.ErrNullPointer
	}
	list := make([]gaspi.Transfer, 0, 16)
	for i := range int(post.count) {
		list = append(list, gaspiTransfer(post, i))
	}
	rank, queue, notified := int(post.rank), gaspi.QueueID(post.queue), gaspi.SegmentID(post.notified)
	switch reads, notifies := bool(post.reads), bool(post.notifies); {
	case reads && notifies:
		return p.ReadListNotify(rank, list, notified, int(post.id), queue)
	case reads:
		return p.ReadList(rank, list, queue)
	case notifies:
		return p.WriteListNotify(rank, list, notified, int(post.id), uint32(post.value), queue)
	default:
		return p.WriteList(rank, list, queue)
	}
}

func gaspiTransfer(post *C.struct_yonder_gaspi_post, i int) gaspi.Transfer {
	return gaspi.Transfer{
		Local:        gaspi.SegmentID(unsafe.Slice(post.locals, post.count)[i]),
		LocalOffset:  gaspiSize(unsafe.Slice(post.local_offsets, post.count)[i]),
		Remote:       gaspi.SegmentID(unsafe.Slice(post.remotes, post.count)[i]),
		RemoteOffset: gaspiSize(unsafe.Slice(post.remote_offsets, post.count)[i]),
		Size:         gaspiSize(unsafe.Slice(post.sizes, post.count)[i]),
	}
}

//export yonder_gaspi_notify_waitsome
func yonder_gaspi_notify_waitsome(segment C.gaspi_segment_id_t, begin C.gaspi_notification_id_t, count C.gaspi_number_t,
	found *C.gaspi_notification_id_t, timeout C.gaspi_timeout_t,
) C.int {
	if count == 0 {
		found = new(C.gaspi_notification_id_t) // the caller's stays as it is
	}
	return gaspiQuery(found, func(p *gaspi.Proc) (int, error) {
		return p.NotifyWaitsome(gaspi.SegmentID(segment), int(begin), int(count), gaspiTimeout(timeout))
	})
}

//export yonder_gaspi_notify_reset
func yonder_gaspi_notify_reset(segment C.gaspi_segment_id_t, id C.gaspi_notification_id_t, old *C.gaspi_notification_t) C.int {
	return gaspiQuery(old, func(p *gaspi.Proc) (uint32, error) { return p.NotifyReset(gaspi.SegmentID(segment), int(id)) })
}

//export yonder_gaspi_atomic
func yonder_gaspi_atomic(segment C.gaspi_segment_id_t, offset C.gaspi_offset_t, rank C.gaspi_rank_t,
	expected *C.gaspi_atomic_value_t, operand C.gaspi_atomic_value_t, old *C.gaspi_atomic_value_t, timeout C.gaspi_timeout_t,
) C.int {
	return gaspiQuery(old, func(p *gaspi.Proc) (uint64, error) {
		id, at := gaspi.SegmentID(segment), gaspiSize(offset)
		if expected == nil {
			return p.AtomicFetchAdd(id, at, int(rank), uint64(operand), gaspiTimeout(timeout))
		}
		return p.AtomicCompareSwap(id, at, int(rank), uint64(*expected), uint64(operand), gaspiTimeout(timeout))
	})
}

//export yonder_gaspi_wait
func yonder_gaspi_wait(queue C.gaspi_queue_id_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.Wait(gaspi.QueueID(queue), gaspiTimeout(timeout)) })
}

//export yonder_gaspi_queue_create
func yonder_gaspi_queue_create(queue *C.gaspi_queue_id_t) C.int {
	return gaspiQuery(queue, (*gaspi.Proc).QueueCreate)
}

//export yonder_gaspi_queue_delete
func yonder_gaspi_queue_delete(queue C.gaspi_queue_id_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.QueueDelete(gaspi.QueueID(queue)) })
}

//export yonder_gaspi_queue_purge
func yonder_gaspi_queue_purge(queue C.gaspi_queue_id_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.QueuePurge(gaspi.QueueID(queue)) })
}

//export yonder_gaspi_queue_size
func yonder_gaspi_queue_size(queue C.gaspi_queue_id_t, count *C.gaspi_number_t) C.int {
	return gaspiQuery(count, func(p *gaspi.Proc) (int, error) { return p.QueueSize(gaspi.QueueID(queue)) })
}

//export yonder_gaspi_queue_num
func yonder_gaspi_queue_num(count *C.gaspi_number_t) C.int {
	return gaspiQuery(count, (*gaspi.Proc).QueueNum)
}

//export yonder_gaspi_passive_send
func yonder_gaspi_passive_send(local C.gaspi_segment_id_t, offset C.gaspi_offset_t, rank C.gaspi_rank_t, size C.gaspi_size_t,
	timeout C.gaspi_timeout_t,
) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		return p.PassiveSend(gaspi.SegmentID(local), gaspiSize(offset), int(rank), gaspiSize(size), gaspiTimeout(timeout))
	})
}

//export yonder_gaspi_passive_receive
func yonder_gaspi_passive_receive(local C.gaspi_segment_id_t, offset C.gaspi_offset_t, sender *C.gaspi_rank_t, size C.gaspi_size_t,
	timeout C.gaspi_timeout_t,
) C.int {
	return gaspiQuery(sender, func(p *gaspi.Proc) (int, error) {
		return p.PassiveReceive(gaspi.SegmentID(local), gaspiSize(offset), gaspiSize(size), gaspiTimeout(timeout))
	})
}

//export yonder_gaspi_passive_queue_purge
func yonder_gaspi_passive_queue_purge() C.int { return gaspiCall((*gaspi.Proc).PassiveQueuePurge) }
