package lci_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

// counted checks the rank's statistics for one kind of operation.
func (r *rig) counted(kind string, operations, bytes int) {
	var gotOperations, gotBytes int64
	for _, s := range r.world.Job().Stats() {
		if s.Kind == kind {
			gotOperations, gotBytes = gotOperations+s.Operations, gotBytes+s.Bytes
		}
	}
	equal(fmt.Sprint(kind, gotOperations, gotBytes), fmt.Sprint(kind, int64(operations), int64(bytes)))
}

func TestStatsCountEachMessageOnce(t *testing.T) {
	const flood = 150 // more empty messages than there is credit for
	for ranks := 1; ranks <= 2; ranks++ {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
			run(t, ranks, nil, func(r *rig) {
				q, rcomp := r.mailbox(nil)
				messages, bytes := 0, 0
				complete := func(statuses ...lci.Status) {
					for _, status := range statuses {
						if status.IsPosted() {
							r.next(q)
						}
					}
				}
				patient, posted := &lci.Options{NoRetry: true}, lci.Status{Code: lci.Posted}
				for _, size := range sizes {
					out, in := payload(size, 0), make([]byte, size)
					complete(must(r.PostAM(r.ctx, r.peer, out, q, rcomp, patient)), posted)
					r.barrier()
					early := must(r.PostRecv(r.ctx, r.peer, in, 1, q, nil))
					r.barrier()
					complete(early, must(r.PostSend(r.ctx, r.peer, out, 1, q, patient)))
					sent := must(r.PostSend(r.ctx, r.peer, out, 2, q, patient))
					r.settle()
					complete(sent, must(r.PostRecv(r.ctx, r.peer, in, 2, q, nil)))
					r.barrier()
					messages, bytes = messages+1, bytes+size
				}
				for range flood {
					must(r.PostAM(r.ctx, r.peer, nil, q, rcomp, patient))
				}
				r.meet()
				for range flood {
					r.next(q)
				}

				// Neither side counts a message that is taken back.
				ended, cancel := context.WithCancel(r.ctx)
				cancel()
				fails(errOf(r.PostSend(ended, r.peer, nil, 3, nil, &lci.Options{ForceZcopy: true})), context.Canceled, "")
				for r.settle(); !r.DefaultDevice().TestDrained(); {
					must(r.Progress())
				}
				for _, kind := range []string{"lci-am", "lci-arrival"} {
					r.counted(kind, flood+messages, bytes)
				}
				for _, kind := range []string{"lci-send", "lci-recv"} {
					r.counted(kind, 2*messages, 2*bytes)
				}
			}, yonder.WithStats(), scarce)
		})
	}
}

func TestStatsNameTransfersAndWaits(t *testing.T) {
	run(t, 2, nil, func(r *rig) {
		q, rcomp := r.mailbox(nil)
		_, rmrs := r.expose(r.DefaultDevice(), make([]byte, 100))
		fails(errOf(q.Wait(r.briefly(), nil)), context.DeadlineExceeded, "")
		r.meet()
		must(r.PostPut(r.ctx, r.peer, make([]byte, 100), nil, 0, rmrs[r.peer], &lci.Options{RemoteComp: rcomp}))
		must(r.PostGet(r.ctx, r.peer, make([]byte, 30), nil, 0, rmrs[r.peer], &lci.Options{RemoteComp: rcomp}))
		r.next(q)
		r.next(q)
		r.counted("lci-put", 1, 100)
		r.counted("lci-get", 1, 30)
		r.counted("lci-signal", 2, 0)
		r.counted("lci-arrival", 2, 0)
		for _, s := range r.world.Job().Stats() {
			equal(strings.HasPrefix(s.Kind, "lci-") || s.Kind == "barrier" || s.Kind == "allgather", true)
		}
	}, yonder.WithStats())
}
