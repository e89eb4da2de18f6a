// Package doctor is the job that `yonder doctor` runs. One rank of each machine measures its links, and rank 0 reports.
package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/launch/survey"
	"github.com/yonder-hpc/yonder/internal/transport"
)

const (
	// everyPairUpTo is the most machines of which every pair is measured. More are measured in a ring.
	everyPairUpTo = 32
	longMessage   = 1 << 20
	// trialTime is about how long each of a link's two figures is measured for.
	trialTime = 50 * time.Millisecond
)

const (
	tagTrial = iota
	tagChart
)

// A chart is what one rank has found.
type chart struct {
	survey.Process
	Version string
	Links   []link // those that it led the trials of
}

// A link joins two ranks.
type link struct {
	From, To int
	transport.Route
	Latency, Long time.Duration // one way, for 8 bytes and for longMessage
	Failure       string
}

// Examine is every rank's part. Rank 0 writes the report, and fails if a link does.
func Examine(ctx context.Context, world *yonder.Group, version string, out io.Writer) error {
	var machines [][]int
	numbers := map[int]int{}
	for rank := range world.Size() {
		if _, known := numbers[world.Node(rank)]; !known {
			numbers[world.Node(rank)], machines = len(machines), append(machines, nil)
		}
		m := numbers[world.Node(rank)]
		machines[m] = append(machines[m], rank)
	}
	mine := chart{Version: version, Process: survey.ThisProcess()}
	if err := world.Barrier(ctx); err != nil { // start-up would disturb the figures
		return err
	}
	for _, l := range links(machines) {
		if world.Rank() == l.From {
			mine.Links = append(mine.Links, l.measure(ctx, world))
		} else if world.Rank() == l.To {
			_ = echo(ctx, world, l.From) // the other end reports a failure
		}
	}
	encoded, err := json.Marshal(mine)
	if world.Rank() != 0 {
		return errors.Join(err, yonder.Send(ctx, world, 0, tagChart, encoded))
	}
	charts := []chart{mine}
	for rank := 1; rank < world.Size(); rank++ {
		var theirs chart
		if encoded, _, err = yonder.RecvAlloc[byte](ctx, world, rank, tagChart); err == nil {
			err = json.Unmarshal(encoded, &theirs)
		}
		if err != nil {
			return fmt.Errorf("the findings of rank %d: %w", rank, err)
		}
		charts = append(charts, theirs)
	}
	return report{machines, charts, face.Core(world.Job()).Advice()}.write(out)
}

// links lists those to measure. All ranks take them in this order, in rounds in which no machine has two.
func links(machines [][]int) (all []link) {
	for _, ranks := range machines {
		if len(ranks) > 1 {
			all = append(all, link{From: ranks[0], To: ranks[1]})
		}
	}
	n := len(machines)
	add := func(a, b int) { all = append(all, link{From: machines[a][0], To: machines[b][0]}) }
	if n > everyPairUpTo {
		for first := range 2 {
			for a := first; a < n; a += 2 {
				add(a, (a+1)%n)
			}
		}
		return all
	}
	for round := range n {
		for a := range n {
			if b := (round - a + n) % n; a < b {
				add(a, b)
			}
		}
	}
	return all
}

func (l link) measure(ctx context.Context, world *yonder.Group) link {
	var err error
	if l.Latency, err = oneWay(ctx, world, l.To, 8); err == nil {
		l.Long, err = oneWay(ctx, world, l.To, longMessage)
	}
	if err = errors.Join(err, yonder.Send[byte](ctx, world, l.To, tagTrial, nil)); err != nil {
		l.Failure = err.Error()
	}
	l.Route = face.Core(world.Job()).Route(l.To)
	return l
}

// oneWay returns half the median round trip.
func oneWay(ctx context.Context, world *yonder.Group, peer, bytes int) (time.Duration, error) {
	const least = 5 // the first makes the connection
	message := make([]byte, bytes)
	var trips []time.Duration
	for began := time.Now(); len(trips) < least || time.Since(began) < trialTime; {
		sent := time.Now()
		if err := yonder.Send(ctx, world, peer, tagTrial, message); err != nil {
			return 0, err
		}
		if _, err := yonder.Recv(ctx, world, peer, tagTrial, message); err != nil {
			return 0, err
		}
		trips = append(trips, time.Since(sent))
	}
	slices.Sort(trips)
	return trips[len(trips)/2] / 2, nil
}

// echo returns messages until an empty one comes.
func echo(ctx context.Context, world *yonder.Group, peer int) error {
	for message := make([]byte, longMessage); ; {
		status, err := yonder.Recv(ctx, world, peer, tagTrial, message)
		if err != nil || status.Count == 0 {
			return err
		}
		if err := yonder.Send(ctx, world, peer, tagTrial, message[:status.Count]); err != nil {
			return err
		}
	}
}
