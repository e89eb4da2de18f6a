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
		"\nrank 4: send to rank 2, tag 8" + where + "\nrank 2 has messages that match no receive: from rank 4, tag 8\n.*world ranks.")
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
	r.want("the ranks are stuck:\nrank 0: shrink of a group of 2, waiting for rank 1, for .*\nrank 1: outside the library.*\n.*world ranks.")
}

func TestBadArguments(t *testing.T) {
	r := &recorder{TB: t}
	yondertest.Run(r, 0, nil)
	t.Setenv("YONDER_HANG_TIMEOUT", "soon")
	yondertest.Run(r, 1, nil)
	r.want(`yondertest: a job cannot have 0 ranks\nyondertest: YONDER_HANG_TIMEOUT is "soon".*`)
}

func TestLeftoversFailATest(t *testing.T) {
	for _, transport := range []string{"auto", "tcp"} {
		for _, meant := range []bool{false, true} {
			r := &recorder{TB: t}
			yondertest.Run(r, 2, func(ctx context.Context, world *yonder.Group) error {
				if world.Rank() == 1 {
					return nil
				}
				if meant {
					yondertest.AllowLeftovers(world)
				}
				yonder.StartRecv(world, 0, 3, []int{0})
				if err := yonder.Send(ctx, world, 1, 5, []int{1}); !errors.Is(err, yonder.ErrRankLeft) {
					return err
				}
				return yonder.Send(ctx, world, 0, 5, []int{1})
			}, yonder.WithTransport(transport))
			if meant {
				r.want("")
			} else {
				r.want("rank 0 never waited for its receive from rank 0, tag 3 .*\nrank . never received a message from rank 0, tag 5 .*")
			}
		}
	}
}

func TestHangInASubgroupIsExplainedWithWorldRanks(t *testing.T) {
	t.Setenv("YONDER_HANG_TIMEOUT", "100ms")
	r := &recorder{TB: t}
	yondertest.Run(r, 3, func(ctx context.Context, world *yonder.Group) error {
		g, err := world.Split(ctx, min(world.Rank(), 1), 0)
		switch {
		case err != nil || world.Rank() == 0:
			return err
		case g.Rank() == 0:
			return yonder.Send(ctx, g, 1, 8, make([]byte, 2<<20))
		}
		_, err = yonder.Recv(ctx, g, 0, 7, []byte{0})
		return err
	})
	r.want(`(?s).*\nrank 1: send to rank 2, tag 8, in a group of ranks 1-2, .*\nrank 2: receive from rank 1, tag 7, in a group of ranks 1-2, .*
rank 2 has messages that match no receive: from rank 1, tag 8, in a group of ranks 1-2
\(all of these are world ranks\)`)
}
