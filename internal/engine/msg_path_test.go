package engine

import (
	"testing"
	"time"
)

func TestContestsFollowTheFastestPath(t *testing.T) {
	for _, size := range []int{16 << 10, 4 << 20} {
		var c contest
		for _, costs := range [][3]float32{{1, 2, 3}, {3, 1, 2}, {3, 2, 1}, {1, 3, 2}} {
			const settling, counted = latestRetry, latestRetry
			spent, messages := float32(0), 0
			for at := 0; at < settling+counted; at += min(size, leg/2) {
				p, timed := c.next(size, directRead+1)
				if timed != nil {
					*timed = costs[p]
				}
				if at >= settling {
					spent, messages = spent+costs[p], messages+1
				}
			}
			if mean := spent / float32(messages); mean > 1.05 {
				t.Errorf("messages of %d bytes on paths that cost %v cost %.2f on average", size, costs, mean)
			}
		}
	}
}

func TestARankThatAlsoSendsCountsBothCopiesOfAStream(t *testing.T) {
	for _, c := range []struct {
		path  path
		sends bool
		want  float32
	}{{streamed, false, 15}, {directRead, false, 15}, {streamed, true, 20}, {directRead, true, 10}} {
		var now time.Duration
		var cost float32
		l := &Lane{engine: &Engine{cfg: Config{Clock: func() time.Duration { return now }}}}
		m := &Message{space: &Space{lane: l}, path: c.path, expected: 1}
		if m.startTiming(&cost); c.sends {
			l.sentRTS, l.answeredRTS = 1, 1
		}
		now += 5
		began := m.beginCopy()
		now += 10
		m.endCopy(began)
		if m.recordCost(); cost != c.want {
			t.Errorf("%+v: it cost %v", c, cost)
		}
	}
}
