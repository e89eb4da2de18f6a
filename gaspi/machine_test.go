package gaspi

import (
	"errors"
	"math"
	"testing"
	"time"
)

func TestTicksFollowTheClock(t *testing.T) {
	before, ticks, after := TimeGet(), TimeTicks(), TimeGet()
	at := time.Duration(math.Round(float64(ticks) / CPUFrequency() * 1000))
	if at < before-10 || at > after+10 {
		t.Errorf("the ticks say %v, between readings of %v and %v", at, before, after)
	}
}

func TestParseFrequency(t *testing.T) {
	const cpuinfo = "processor\t: 0\ncpu MHz\t\t: 2445.5\n"
	for _, c := range []struct {
		highest, cpuinfo string
		want             float64
	}{{"3700000\n", cpuinfo, 3700}, {"", cpuinfo, 2445.5}, {"0", "cpu MHz : unknown\n", 1000}} {
		if got := parseFrequency(c.highest, c.cpuinfo); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestNoSuchSocket(t *testing.T) {
	if err := SetSocketAffinity(1 << 20); !errors.Is(err, ErrFailed) {
		t.Errorf("got %v", err)
	}
}
