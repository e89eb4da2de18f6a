package engine

import (
	"context"
	"testing"

	"github.com/yonder-hpc/yonder/internal/transport"
)

type countingPort struct {
	transport.Port
	polls int
}

func (p *countingPort) Poll() bool { p.polls++; return false }

func TestAWaitThatIsOverPollsOnce(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	port := new(countingPort)
	l := &Lane{engine: new(Engine), ports: []transport.Port{port}}
	l.pace = newPace(&l.engine.cfg)
	l.lock()
	if l.await(ended, &op{phase: posted}, Forever) || port.polls != 1 {
		t.Errorf("it completed, or polled %d times", port.polls)
	}
}
