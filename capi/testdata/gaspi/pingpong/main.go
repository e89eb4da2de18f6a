// Pingpong is the twin of pingpong.c.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func await(p *gaspi.Proc) {
	id, err := p.NotifyWaitsome(0, 0, 1, gaspi.Block)
	must(err)
	_, err = p.NotifyReset(0, id)
	must(err)
}

func bounce(p *gaspi.Proc, m []int, trips int) {
	me := p.Rank()
	for i := range trips {
		m[0] = i
		if me == 1 {
			await(p)
		}
		must(p.WriteNotify(0, 0, 1-me, 0, 128, 8, 0, 1, 0))
		must(p.Wait(0, gaspi.Block))
		if me == 0 {
			await(p)
		}
	}
	if m[16] != trips-1 {
		panic("the last write is missing")
	}
}

func main() {
	ctx := context.Background()
	trips, err := strconv.Atoi(os.Args[1])
	must(err)
	job, err := yonder.Init(ctx)
	must(err)
	p := gaspi.New(job)
	must(errors.Join(p.Init(gaspi.Block), p.SegmentCreate(0, 256, gaspi.GroupAll, gaspi.Block)))
	m, err := gaspi.SegmentOf[int](p, 0)
	must(err)
	bounce(p, m, trips/10)
	must(p.Barrier(gaspi.GroupAll, gaspi.Block))
	began := time.Now()
	bounce(p, m, trips)
	if p.Rank() == 0 {
		fmt.Println(float64(time.Since(began)) / float64(2*trips))
	}
	must(job.Close(ctx))
}
