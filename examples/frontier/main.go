// Frontier searches a random graph breadth first, with LCI. Each rank owns some vertices, and its goroutines all send
// the edges that leave the frontier to their owners, as active messages. It checks every depth against a plain search.
//
//	yonder run -n 4 ./examples/frontier -vertices 1000000 -degree 8 -goroutines 16
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

func main() {
	var g graph
	flag.IntVar(&g.vertices, "vertices", 1_000_000, "vertices in the graph")
	flag.IntVar(&g.degree, "degree", 8, "edges that leave each vertex")
	goroutines := flag.Int("goroutines", 16, "goroutines on each rank")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return bfs(ctx, world.Job(), g, *goroutines, os.Stdout)
	})
}

func bfs(ctx context.Context, job *yonder.Job, g graph, goroutines int, out io.Writer) error {
	const most = 1 << 30
	if g.vertices < 1 || g.vertices > most || g.degree < 0 || goroutines < 1 {
		return fmt.Errorf("-vertices must be from 1 to %d, -degree at least 0 and -goroutines at least 1", most)
	}
	rt, err := lci.AllocRuntime(ctx, job, nil)
	if err != nil {
		return err
	}
	s, err := newSearch(rt, g)
	if err != nil {
		return err
	}
	began := time.Now()
	levels, err := s.run(ctx, goroutines)
	if err != nil {
		return err
	}
	took := time.Since(began)

	reached, err := s.check(g.depths())
	if err != nil {
		return err
	}
	total := []int64{reached}
	if err := lci.Allreduce(ctx, rt, total, total, sum, nil); err != nil {
		return err
	}
	if rt.RankMe() == 0 {
		fmt.Fprintf(out, "reached %d of %d vertices in %d levels and %v: verified\n", total[0], g.vertices, levels, took.Round(time.Microsecond))
	}
	return rt.Free(ctx)
}

func sum(left, right, dst []int64) {
	for i := range dst {
		dst[i] = left[i] + right[i]
	}
}
