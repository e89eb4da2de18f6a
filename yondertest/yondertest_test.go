package yondertest_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A recorder keeps the failures that it is told of.
type recorder struct {
	testing.TB
	failures []string
	deadline time.Time
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...) }
func (r *recorder) Deadline() (time.Time, bool)       { return r.deadline, !r.deadline.IsZero() }

func (r *recorder) want(pattern string) {
	r.Helper()
	if got := strings.Join(r.failures, "\n"); !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		r.TB.Errorf("the failures are\n%s\nwant\n%s", got, pattern)
	}
}

func TestEachRanksErrorIsReported(t *testing.T) {
	for pattern, misbehave := range map[string]func() error{
		"no luck":                      func() error { return errors.New("no luck") },
		`panic: no luck\n(?s:.*)`:      func() error { panic("no luck") },
		"its body stopped the gorou.*": func() error { runtime.Goexit(); return nil },
	} {
		r := &recorder{TB: t}
		yondertest.Run(r, 2, func(ctx context.Context, world *yonder.Group) error {
			if world.Rank() == 1 {
				return misbehave()
			}
			return world.Barrier(ctx)
		})
		r.want("rank 0: barrier: rank 1 has failed.*\nrank 1: " + pattern)
	}
}

func TestHangIsExplained(t *testing.T) {
	t.Setenv("YONDER_HANG_TIMEOUT", "200ms")
	r := &recorder{TB: t}
	yondertest.Run(r, 5, func(ctx context.Context, world *yonder.Group) (err error) {
		switch world.Rank() {
		case 2:
			_, err = yonder.Recv(ctx, world, 0, 7, []int{0})
		case 4:
			err = yonder.Send(ctx, world, 2, 8, make([]byte, 1<<20))
		default:
			err = world.Barrier(ctx)
		}
		return err
	})
	const where = `, for \d+ m?s, at yondertest_test.go:\d+`
	r.want("the ranks are stuck:\nranks 0-1,3: barrier .*" + where + "\nrank 2: receive from rank 0, tag 7" + where +
		"\nrank 4: send to rank 2, tag 8" + where)
}

func TestALongComputationIsNoHang(t *testing.T) {
	t.Setenv("YONDER_HANG_TIMEOUT", "1s")
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		time.Sleep(time.Duration(world.Rank()) * 1500 * time.Millisecond)
		return world.Barrier(ctx)
	})
}

func TestTheDeadlineEndsRanksStuckElsewhere(t *testing.T) {
	r := &recorder{TB: t, deadline: time.Now().Add(2 * time.Second)}
	yondertest.Run(r, 2, func(ctx context.Context, world *yonder.Group) error {
		if world.Rank() == 1 {
			<-ctx.Done()
			return nil
		}
		_, err := world.Shrink(ctx)
		return err
	})
	r.want("the ranks are stuck:\nrank 0: shrink of a group of 2, waiting for rank 1, for .*\nrank 1: outside the library.*")
}

func TestBadArguments(t *testing.T) {
	r := &recorder{TB: t}
	yondertest.Run(r, 0, nil)
	t.Setenv("YONDER_HANG_TIMEOUT", "soon")
	yondertest.Run(r, 1, nil)
	r.want(`yondertest: a job cannot have 0 ranks\nyondertest: YONDER_HANG_TIMEOUT is "soon".*`)
}
