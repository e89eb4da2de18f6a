package api_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
)

// closedResult returns the Local slice of a job of one rank that has closed.
func closedResult(t *testing.T) (*yonder.Array[int], []int) {
	t.Helper()
	ctx := context.Background()
	job, err := yonder.Init(ctx)
	if err != nil {
		t.Fatal(err)
	}
	a, err := yonder.Alloc[int](ctx, job.World(), 100)
	if err != nil {
		t.Fatal(err)
	}
	local := a.Local()
	if local[0] = 42; errors.Join(job.World().Barrier(ctx), job.Close(ctx)) != nil {
		t.Fatal("the job did not close")
	}
	return a, local
}

func TestLocalOutlastsClose(t *testing.T) {
	held, first := closedResult(t)
	_, second := closedResult(t)
	_, last := closedResult(t)
	// Only an array that is unreachable, and not the last job's, gives its memory back.
	for deadline := time.Now().Add(time.Minute); second[0] != 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("an unreachable array of an earlier job keeps its memory")
		}
	}
	if first[0] != 42 || last[0] != 42 {
		t.Errorf("after Close, slices hold %d and %d", first[0], last[0])
	}
	if held.Free(); first[0] != 0 {
		t.Error("Free after Close kept the memory")
	}
}
