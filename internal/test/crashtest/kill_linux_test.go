package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
)

// With this many, some pairs of ranks are not neighbours, and hear of a death only from others.
const killRanks = 6

func TestKill(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		phases := []string{"message", "shrink", "accumulate", "collective", "start-up", "massacre"}
		var delays []time.Duration
		for run := range repeats(transport, 2*len(phases)) {
			delays = append(delays, killOnce(t, transport, phases[run%len(phases)])...)
		}
		slices.Sort(delays)
		t.Logf("from SIGKILL to a survivor's error: median %v, longest %v", delays[len(delays)/2], delays[len(delays)-1])
	})
}

func killOnce(t *testing.T, transport, phase string) (delays []time.Duration) {
	victims := []int{rand.IntN(killRanks)}
	if phase == "shrink" { // It is the lowest rank that leads.
		victims = [][]int{{0, 1}, {1, 0}, {0, 2 + rand.IntN(killRanks-2)}, victims}[rand.IntN(4)]
	}
	if phase == "massacre" { // Ranks that were seen to end have no vote, so one is enough to go on.
		victims = rand.Perm(killRanks)[1:]
	}
	program, survivors := []string{"survive", phase}, []int{}
	for rank := range killRanks {
		if slices.Contains(victims, rank) {
			program = append(program, strconv.Itoa(rank))
		} else {
			survivors = append(survivors, rank)
		}
	}
	job := launch(t, transport, killRanks, []string{"--survive"}, program...)
	for job.pids[victims[0]] == 0 && job.read() {
	}
	if phase != "start-up" {
		job.await("ready", killRanks)
	}
	var killed time.Time
	for i, rank := range victims {
		time.Sleep(rand.N(40*time.Millisecond>>(5*i)>>rand.IntN(4) + 1))
		if job.pids[rank] == 0 {
			job.fatalf("rank %d never started", rank)
		}
		killed = time.Now()
		must(t, syscall.Kill(job.pids[rank], syscall.SIGKILL))
	}
	status := job.finish()
	refused, recovered := job.said("cannot join:"), job.said("survivors")
	if (status == 0) != (len(recovered) > 0) {
		job.fatalf("the exit status is %d, and %d ranks recovered", status, len(recovered))
	}
	if len(refused)+len(recovered) != len(survivors) || phase != "start-up" && len(refused) > 0 {
		job.fatalf("%d ranks recovered, want %d", len(recovered), len(survivors))
	}
	// Ranks that could not join count as failed for those that could.
	for _, got := range recovered {
		if got != recovered[0] || len(refused) == 0 && got != fmt.Sprint(survivors) {
			job.fatalf("the survivors are %v", survivors)
		}
	}
	for _, text := range job.said("noticed") {
		if nanoseconds, err := strconv.ParseInt(text, 10, 64); err == nil && len(victims) == 1 && phase != "start-up" {
			delays = append(delays, time.Unix(0, nanoseconds).Sub(killed))
		}
	}
	return delays
}

// survive keeps at one kind of work until the ranks in its arguments have been killed, and then recovers.
func survive(ctx context.Context, args []string) error {
	job, err := yonder.Init(ctx)
	if err != nil {
		fmt.Println("cannot join:", err)
		return nil
	}
	w := worker{world: job.World(), group: job.World(), victims: args[1:], added: make([]float64, killRanks)}
	if args[0] == "shrink" { // The first to begin must not interrupt the others' Alloc.
		if w.group, err = w.world.Split(ctx, 0, 0); err != nil {
			return err
		}
	}
	if w.sums, err = yonder.Alloc[float64](ctx, w.world, 1<<16); err == nil {
		fmt.Println("ready")
	}
	work := map[string]func(context.Context, int) error{
		"start-up": w.reduce, "massacre": w.reduce, "message": w.pass, "accumulate": w.accumulate, "collective": w.reduce, "shrink": w.shrink,
	}[args[0]]
	for round := 0; err == nil && w.awaitsDeath(); round++ {
		err = work(ctx, round)
	}
	fmt.Println("noticed", time.Now().UnixNano())
	var who *yonder.RankError
	if err != nil && (!errors.As(err, &who) || !errors.Is(err, yonder.ErrRankFailed) ||
		args[0] != "start-up" && !w.isVictim(who.WorldRank)) {
		return err
	}
	for w.awaitsDeath() {
		if err := w.shrink(ctx, 0); err != nil {
			return err
		}
	}
	if args[0] == "accumulate" {
		if err := w.checkSums(ctx); err != nil {
			return err
		}
	}
	survivors := make([]int, w.group.Size())
	if err := yonder.Allgather(ctx, w.group, survivors, []int{w.world.Rank()}); err != nil {
		return err
	}
	fmt.Println("survivors", survivors)
	return job.Close(ctx)
}

type worker struct {
	world, group *yonder.Group
	victims      []string
	sums         *yonder.Array[float64]
	added        []float64 // to each element of each rank's part
}

func (w *worker) isVictim(worldRank int) bool {
	return slices.Contains(w.victims, strconv.Itoa(worldRank))
}

func (w *worker) awaitsDeath() bool {
	for rank := range w.group.Size() {
		if w.isVictim(w.group.WorldRank(rank)) {
			return true
		}
	}
	return false
}

func filled[T any](n int, value T) []T { return slices.Repeat([]T{value}, n) }

func allEqual[T comparable](what string, got []T, want T) error {
	if i := slices.IndexFunc(got, func(x T) bool { return x != want }); i >= 0 {
		return fmt.Errorf("element %d of %s is %v, want %v", i, what, got[i], want)
	}
	return nil
}

// length goes from one frame to the longest protocol.
func length(round int) int { return 1 << (round % 4 * 6) }

func (w *worker) pass(ctx context.Context, round int) error {
	g := w.group
	left, into := (g.Rank()+g.Size()-1)%g.Size(), make([]int, length(round))
	sending := yonder.StartSend(g, (g.Rank()+1)%g.Size(), 0, filled(len(into), round*killRanks+g.Rank()))
	if err := yonder.WaitAll(ctx, yonder.StartRecv(g, left, 0, into), sending); err != nil {
		return err
	}
	return allEqual("a message", into, round*killRanks+left)
}

func (w *worker) reduce(ctx context.Context, round int) error {
	n, data := w.group.Size(), filled(length(round), round+w.group.Rank())
	if err := yonder.Allreduce(ctx, w.group, data, data, yonder.Sum); err != nil {
		return err
	}
	return allEqual("a sum", data, n*round+n*(n-1)/2)
}

func (w *worker) shrink(ctx context.Context, _ int) error {
	shrunk, err := w.group.Shrink(ctx)
	if err == nil {
		w.group.Free()
		w.group = shrunk
	}
	return err
}

// accumulate has the victim add zero, so that the sums are known however far it got.
func (w *worker) accumulate(ctx context.Context, round int) error {
	to, scale := round%killRanks, 1.0
	if w.isVictim(w.world.Rank()) {
		scale = 0
	}
	err := yonder.Accumulate(ctx, w.sums, to, 0, scale, filled(w.sums.Len(to), 1.0))
	if err == nil {
		w.added[to]++
		err = w.sums.Flush(ctx, to)
	}
	return err
}

// checkSums first needs every lock that the victim may have held.
func (w *worker) checkSums(ctx context.Context) error {
	for rank := range w.group.Size() {
		if err := w.accumulate(ctx, w.group.WorldRank(rank)); err != nil {
			return err
		}
	}
	if err := yonder.Allreduce(ctx, w.group, w.added, w.added, yonder.Sum); err != nil {
		return err
	}
	return allEqual("the accumulated part", w.sums.Local(), w.added[w.world.Rank()])
}
