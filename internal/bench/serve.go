package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/yonder-hpc/yonder"
)

// Each rank connects to its driver's Unix socket, and sleeps there between rows, leaving the cores to the other
// contestants. They exchange lines:
//
//	rank:    PROTOCOL RANK PID
//	driver:  ROW TWIN BYTES BACKLOG ACTIVE BUDGET-NANOSECONDS
//	rank:    NANOSECONDS OPERATIONS ALLOCATIONS
//
// The last two repeat until the driver closes the connection.
const protocol = 1

// Serve measures on this rank the rows that the driver listening at socket orders.
func Serve(ctx context.Context, world *yonder.Group, socket string) error {
	var dialer net.Dialer
	driver, err := dialer.DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer driver.Close()
	if _, err := fmt.Fprintln(driver, protocol, world.Rank(), os.Getpid()); err != nil {
		return err
	}
	orders, rows := bufio.NewReader(driver), Rows()
	for {
		var (
			order  Row
			budget time.Duration
		)
		_, err := fmt.Fscanln(orders, &order.Name, &order.Twin, &order.Bytes, &order.Backlog, &order.Shape.Active, &budget)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the driver's order: %w", err)
		}
		i := slices.IndexFunc(rows, func(r Row) bool { return r.Name == order.Name })
		if i < 0 || rows[i].Shape.Ranks != world.Size() {
			return fmt.Errorf("no row %s runs on %d ranks", order.Name, world.Size())
		}
		sample, err := measure(ctx, world, rows[i], budget)
		if err != nil {
			return fmt.Errorf("%s: %w", order.Name, err)
		}
		if _, err := fmt.Fprintln(driver, sample.Value, sample.Operations, sample.Allocations); err != nil {
			return err
		}
	}
}
