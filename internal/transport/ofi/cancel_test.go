//go:build cgo && linux

package ofi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
	"github.com/yonder-hpc/yonder/yondertest"
)

// passImpatiently passes messages of up to 1 MiB, with both sides cancelling within 1 ms and trying again.
func passImpatiently(tb testing.TB, messages int, transport yonder.Option) {
	yondertest.Run(tb, 2, func(ctx context.Context, world *yonder.Group) error {
		sizes, buffer := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<20)
		for i := range messages {
			want := bytes.Repeat([]byte{byte(i)}, 1+sizes.IntN(len(buffer)))
			err := context.DeadlineExceeded
			for errors.Is(err, context.DeadlineExceeded) {
				short, cancel := context.WithTimeout(ctx, rand.N(time.Millisecond))
				if world.Rank() == 0 {
					err = yonder.Send(short, world, 1, 0, want)
				} else if status, failure := yonder.Recv(short, world, 0, 0, buffer); failure != nil {
					err = failure
				} else if err = nil; !bytes.Equal(buffer[:status.Count], want) {
					err = fmt.Errorf("message %d is wrong", i)
				}
				cancel()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, transport)
}

func sockets() (n int) {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

func TestCancellingLeaksNoSocket(t *testing.T) {
	testenv.Long(t)
	fabric := jobtest.Fabric(t)
	ofi.FreeRecalls(t)
	before := sockets()
	passImpatiently(t, 4, fabric)
	if left := sockets() - before; left > 0 {
		t.Errorf("%d sockets are left", left)
	}
}

func BenchmarkCancelling(b *testing.B) {
	for name, transport := range map[string]yonder.Option{"ofi": jobtest.Fabric(b), "tcp": yonder.WithTransport("tcp")} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				passImpatiently(b, 300, transport)
			}
		})
	}
}
