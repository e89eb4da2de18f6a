package gaspi

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// The orders, as tags, that a rank obeys without its program taking part.
const (
	orderRegister = iota
	// orderConfirm does nothing. Orders are obeyed in turn, so its receipt shows that those before it have been.
	orderConfirm
	orderKill
	orderPrint
)

const killedStatus = 255

var errKilled = fmt.Errorf("the rank was killed, and its job is %w", fault.ErrClosed)

// serve obeys orders until the session or the job ends.
func (s *session) serve() {
	buffer := kernel.Bytes(make([]uint64, printLimit/8))
	for {
		r := s.control.StartReceive(engine.AnyRank, engine.AnyTag, buffer, 0)
		select {
		case <-r.Done():
		case <-s.ctx.Done():
		}
		if st, err := r.End(); err == nil {
			s.obey(st)
		} else if !errors.Is(err, fault.ErrTruncated) {
			return
		}
	}
}

func (s *session) obey(order engine.Status) {
	switch order.Tag {
	case orderRegister:
		for _, c := range kernel.Slice[card](order.Data) {
			_ = s.admit(order.Rank, c) // it fails only once the session is over
		}
	case orderPrint:
		s.proc.print(order.Data)
	case orderKill:
		if !s.proc.engine.SharesProcess() {
			os.Exit(killedStatus)
		}
		s.proc.job.Crash(errKilled)
	}
}

// deliver sends an order, and waits until op's rank has obeyed it. A rank that has ended its session needs none.
func (s *session) deliver(op operation, tag uint64, data []byte, timeout time.Duration) error {
	err := s.resume(op, &deadline{timeout: timeout}, func() engine.Request {
		s.control.StartSend(op.rank, tag, 0, data, 0).Forget()
		return s.control.StartSend(op.rank, orderConfirm, 0, nil, engine.Synchronous)
	})
	if errors.Is(err, fault.ErrRankLeft) || errors.Is(err, fault.ErrClosed) && s.jobOpen() {
		return nil
	}
	return err
}

// jobOpen tells a peer's ErrClosed from this rank's own.
func (s *session) jobOpen() bool {
	_, err := s.lane.Watch(s.ctx, Test, &vigil{}, nil)
	return err == nil
}
