package bench

import (
	"context"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

// The other tests leave out rows as long as these.
func TestSolverRowsPassTheirChecksWhenShrunk(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		for _, row := range solverRows() {
			row.Bytes = min(row.Bytes, 2*kib)
			if _, err := measure(ctx, world, row, time.Microsecond); err != nil {
				return err
			}
		}
		return nil
	})
}
