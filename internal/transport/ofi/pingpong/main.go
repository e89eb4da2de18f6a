// Pingpong does with yonder what fi_pingpong does with libfabric: two ranks, each with one buffer to send from and one
// to receive into. It prints the mean time of one way, in microseconds.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder"
)

// warmUp is enough to make the connections.
const warmUp = 10

func main() {
	size := flag.Int("size", 8, "bytes in a message")
	iterations := flag.Int("iterations", 1000, "round trips to time")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if world.Size() != 2 || *size < 1 || *iterations < 1 {
			return errors.New("it takes two ranks, and a size and iterations of 1 or more")
		}
		me, other := world.Rank(), 1-world.Rank()
		out, in := make([]byte, *size), make([]byte, *size)
		for i := range out {
			out[i] = byte(me + 1)
		}
		var start time.Time
		for turn := range 2 * (warmUp + *iterations) {
			if turn == 2*warmUp {
				start = time.Now()
			}
			var err error
			if turn%2 == me {
				err = yonder.Send(ctx, world, other, 0, out)
			} else {
				_, err = yonder.Recv(ctx, world, other, 0, in)
			}
			if err != nil {
				return err
			}
		}
		if in[len(in)-1] != byte(other+1) {
			return errors.New("the message did not arrive whole")
		}
		if me == 0 {
			fmt.Println(time.Since(start).Seconds() * 1e6 / float64(2**iterations))
		}
		return nil
	})
}
