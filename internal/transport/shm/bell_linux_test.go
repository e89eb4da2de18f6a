package shm

import (
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// A sender may be stopped or killed between setting its bit and writing to the socket. If a poll takes the bit
// meanwhile, the port is still owed its Wake.
func TestAPollLeavesThePortArmed(t *testing.T) {
	lower, higher := pair(t)
	lower.until("the port is armed", lower.port.Arm)
	select {
	case <-lower.wakes:
	default:
	}
	atomic.OrUint64(lower.port.bell, 1)
	lower.port.Poll()
	higher.send(1, nil)
	select {
	case <-lower.wakes:
	case <-time.After(patience):
		t.Fatal("a frame did not wake the armed port")
	}
}

func TestAWakeOutlastsAShortageOfBuffers(t *testing.T) {
	var failures atomic.Int32
	sendmsg = func(fd int, p, oob []byte, to unix.Sockaddr, flags int) error {
		if failures.Add(-1) >= 0 {
			return unix.ENOBUFS
		}
		return unix.Sendmsg(fd, p, oob, to, flags)
	}
	t.Cleanup(func() { sendmsg = unix.Sendmsg })
	lower, higher := pair(t)
	lower.until("the port is armed", lower.port.Arm)
	select {
	case <-lower.wakes:
	default:
	}
	failures.Store(3)
	higher.send(1, nil)
	select {
	case <-lower.wakes:
	case <-time.After(patience):
		t.Fatal("the wake-up was lost")
	}
}

func TestOnlyQuietFramesLeaveADozingPortAsleep(t *testing.T) {
	quiet := transport.Header{Meta: transport.Quiet}
	for name, wake := range map[string]func(lower, higher *side){
		"another frame": func(_, higher *side) { higher.send(1, nil) },
		"a full ring": func(_, higher *side) {
			for higher.link.Send(quiet, nil) {
				continue
			}
		},
		"a quiet frame, once it is armed": func(lower, higher *side) {
			lower.until("the port is armed", lower.port.Arm)
			higher.link.Send(quiet, nil)
		},
	} {
		lower, higher := pair(t)
		lower.until("the port is armed", lower.port.Arm)
		higher.send(1, nil)
		lower.receive(1, nil)
		lower.port.t.mu.Lock()
		lower.port.t.readSockets()
		lower.port.t.mu.Unlock()
		select {
		case <-lower.wakes:
		default:
		}

		lower.until("the port dozes", lower.port.Doze)
		higher.link.Send(quiet, nil)
		lower.port.t.mu.Lock()
		lower.port.t.readSockets()
		lower.port.t.mu.Unlock()
		if len(lower.wakes) > 0 {
			t.Fatal("a quiet frame woke the port")
		}
		wake(lower, higher)
		select {
		case <-lower.wakes:
		case <-time.After(patience):
			t.Fatalf("%s did not wake the port", name)
		}
	}
}
