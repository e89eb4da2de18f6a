package join_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/join"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/internal/test/jobtest"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestAutoPicksOneNetworkForAll(t *testing.T) {
	provider := ofitest.Provider(t)
	all := func(int) bool { return true }
	for name, c := range map[string]struct {
		settings join.Settings
		want     string
	}{
		"devices everywhere": {join.Settings{Machine: strconv.Itoa, Hardware: all, Provider: provider}, "ofi"},
		"one without":        {join.Settings{Machine: strconv.Itoa, Hardware: func(rank int) bool { return rank != 1 }, Provider: provider}, "tcp"},
		"no provider":        {join.Settings{Machine: strconv.Itoa, Hardware: all, Provider: "absent"}, "tcp"},
		"one machine":        {join.Settings{Hardware: all, Provider: provider}, "shm"},
	} {
		t.Run(name, func(t *testing.T) {
			c.settings.Transport = "auto"
			yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
				if got := face.Core(world.Job()).Engine().TransportTo((world.Rank() + 1) % 3); got != c.want {
					return fmt.Errorf("the transport is %s, want %s", got, c.want)
				}
				return world.Barrier(ctx)
			}, jobtest.Setting(func(s *join.Settings) { *s = c.settings }))
		})
	}
}

func TestANamedFabricNeverFallsBack(t *testing.T) {
	providers := []string{ofitest.Provider(t), "absent"}
	var ranks sync.WaitGroup
	for rank, session := range bootstrap.InProcess(len(providers)) {
		ranks.Go(func() {
			_, err := join.Over(t.Context(), session, join.Settings{Transport: "ofi", Provider: providers[rank]}, new(join.Process))
			if err == nil || !strings.Contains(err.Error(), "no provider absent") {
				t.Errorf("rank %d: %v", rank, err)
			}
		})
	}
	ranks.Wait()
}
