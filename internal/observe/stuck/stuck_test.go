package stuck

import (
	"testing"
	"time"
)

func TestReport(t *testing.T) {
	barrier := func(d time.Duration) []Wait { return []Wait{{What: "barrier", For: d, Where: "main.go:9"}} }
	receive := Wait{What: "receive from rank 0, tag 7", For: 31200 * time.Millisecond, Where: "solver.go:88"}
	send := Wait{What: "send to rank 1", For: 20 * time.Millisecond}
	got := Report(map[int][]Wait{
		0: barrier(time.Second), 1: barrier(3 * time.Second), 2: barrier(0), 3: barrier(0), 7: barrier(0),
		4: {receive},
		5: {receive, send, receive},
		6: nil, 8: {},
	})
	const want = `ranks 0-3,7: barrier, for 3 s, at main.go:9
rank 4: receive from rank 0, tag 7, for 31 s, at solver.go:88
rank 5: receive from rank 0, tag 7, for 31 s, at solver.go:88 (2 calls)
rank 5: send to rank 1, for 20 ms
ranks 6,8: outside the library (computing, or blocked on something else)
(all of these are world ranks)`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
