// Bfs searches a random graph breadth first. Each rank owns some of the vertices, and pushes the edges that leave its
// frontier to their owners through a mailbox. It checks every depth against a plain search.
//
//	yonder run -n 4 ./examples/bfs -vertices 1000000 -degree 8
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder"
)

func main() {
	var g graph
	flag.IntVar(&g.vertices, "vertices", 1_000_000, "vertices in the graph")
	flag.IntVar(&g.degree, "degree", 8, "edges that leave each vertex")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return bfs(ctx, world, g, os.Stdout)
	})
}

func bfs(ctx context.Context, world *yonder.Group, g graph, out io.Writer) error {
	const most = 1 << 30
	if g.vertices < 1 || g.vertices > most || g.degree < 0 {
		return fmt.Errorf("-vertices must be from 1 to %d, and -degree at least 0", most)
	}
	began := time.Now()
	depths, levels, err := search(ctx, world, g)
	if err != nil {
		return err
	}
	took := time.Since(began).Round(time.Microsecond)
	reached, err := check(ctx, world, depths, g.depths())
	if err == nil && world.Rank() == 0 {
		fmt.Fprintf(out, "reached %d of %d vertices in %d levels and %v: verified\n", reached, g.vertices, levels, took)
	}
	return err
}

// search returns the depths of this rank's vertices. Vertex v belongs to rank v % ranks, at index v / ranks.
func search(ctx context.Context, world *yonder.Group, g graph) (depths []int32, level int32, err error) {
	ranks := uint32(world.Size())
	depths = slices.Repeat([]int32{unreached}, g.vertices/world.Size()+1)
	var frontier, next []uint32
	visits, err := yonder.NewMailbox(ctx, world, func(_ int, vertices []uint32) error {
		for _, v := range vertices {
			if depths[v/ranks] == unreached {
				depths[v/ranks], next = level, append(next, v)
			}
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	defer visits.Free()

	if world.Rank() == 0 {
		depths[0], frontier = 0, []uint32{0}
	}
	for level = 1; ; level++ {
		for _, v := range frontier {
			for edge := range g.degree {
				w := g.neighbour(v, edge)
				if err := visits.Push(ctx, int(w%ranks), w); err != nil {
					return nil, 0, err
				}
			}
		}
		if err := world.Drain(ctx); err != nil {
			return nil, 0, err
		}
		frontier, next = next, frontier[:0]
		if found, err := yonder.AllreduceOne(ctx, world, len(frontier), yonder.Sum); err != nil || found == 0 {
			return depths, level, err
		}
	}
}

// check compares this rank's depths with the true ones, and counts the vertices that all ranks reached.
func check(ctx context.Context, world *yonder.Group, depths, want []int32) (reached int, err error) {
	for v := world.Rank(); v < len(want); v += world.Size() {
		if got := depths[v/world.Size()]; got != want[v] {
			return 0, fmt.Errorf("vertex %d is at depth %d, not %d", v, got, want[v])
		} else if got != unreached {
			reached++
		}
	}
	return yonder.AllreduceOne(ctx, world, reached, yonder.Sum)
}
