// Kv is a distributed hash table on a service. Every rank stores records, reads and removes its neighbour's, and races
// with all the others to claim some keys. It checks every answer.
//
//	yonder run -n 4 ./examples/kv -keys 100000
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
	keys := flag.Int("keys", 100_000, "keys in the table")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return kv(ctx, world, *keys, os.Stdout)
	})
}

type record struct {
	Writer int
	Tags   []string
}

func kv(ctx context.Context, world *yonder.Group, keys int, out io.Writer) error {
	if keys < 1 {
		return fmt.Errorf("-keys must be at least 1")
	}
	t, err := newTable[record](ctx, world)
	if err != nil {
		return err
	}
	defer t.free()
	began := time.Now()
	rank, size := world.Rank(), world.Size()

	for i := rank; i < keys; i += size {
		if _, _, err := t.do(ctx, put, key(i), record{rank, []string{"copy of", key(i)}}); err != nil {
			return err
		}
	}
	if err := world.Barrier(ctx); err != nil {
		return err
	}
	for i := (rank + 1) % size; i < keys; i += size {
		if err := readAndRemove(ctx, t, key(i), record{i % size, []string{"copy of", key(i)}}); err != nil {
			return err
		}
	}
	if err := world.Barrier(ctx); err != nil {
		return err
	}

	// Those keys are free again, and exactly one rank must win each.
	contested, won := keys/size+1, 0
	for i := range contested {
		_, taken, err := t.do(ctx, claim, key(i), record{Writer: rank})
		if err != nil {
			return err
		} else if !taken {
			won++
		}
	}
	if won, err = yonder.AllreduceOne(ctx, world, won, yonder.Sum); err != nil {
		return err
	} else if won != contested {
		return fmt.Errorf("%d keys were won %d times", contested, won)
	}
	if rank == 0 {
		fmt.Fprintf(out, "%d calls on %d keys in %v: verified\n", 3*keys+size*contested, keys, time.Since(began).Round(time.Microsecond))
	}
	return nil
}

func key(i int) string { return fmt.Sprint("key ", i) }

func readAndRemove(ctx context.Context, t *table[record], key string, want record) error {
	for _, v := range []verb{get, remove} {
		got, found, err := t.do(ctx, v, key, record{})
		if err != nil {
			return err
		} else if !found || got.Writer != want.Writer || !slices.Equal(got.Tags, want.Tags) {
			return fmt.Errorf("%q holds %v, not %v", key, got, want)
		}
	}
	return nil
}
