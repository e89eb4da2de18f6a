package observe

import (
	"math"
	"slices"
	"time"
)

// Ranks on one machine share a clock. Between machines, the job's own traffic bounds the error: a message arrives
// after it left, and nobody leaves a barrier before all have come. So aligning sends nothing, under any launcher.

const unbounded = time.Duration(math.MaxInt64)

// leads[a][b] is the shortest time seen from a cause on machine a to its effect on b, each by its own clock.
type leads [][]time.Duration

func (l leads) see(from, to int, cause, effect time.Duration) {
	l[from][to] = min(l[from][to], effect-cause)
}

// align corrects the clocks, and makes the earliest rank's start time zero.
func (t *timeline) align(machines int) {
	offsets := make([]time.Duration, max(machines, 1))
	if machines > 1 {
		offsets = t.leads(machines).offsets()
	}
	origin := unbounded
	for rank, start := range t.starts {
		if start != 0 {
			origin = min(origin, start+offsets[t.machines[rank]])
		}
	}
	for e := range t.all {
		e.shift(offsets[e.machine] - origin)
	}
}

func (t *timeline) leads(machines int) leads {
	l := make(leads, machines)
	for i := range l {
		l[i] = slices.Repeat([]time.Duration{unbounded}, machines)
	}
	t.pairs(func(from, to *entry, sure bool) {
		if sure {
			l.see(from.machine, to.machine, from.Begin, to.End)
		}
	})

	type key struct {
		job     int
		channel uint64
	}
	type visit struct {
		machine          int
		lastIn, firstOut time.Duration
	}
	meetings := map[key][]visit{}
	for e := range t.all {
		if e.Shape != Call || !e.Meets {
			continue
		}
		k := key{e.job, e.Channel}
		visits := meetings[k]
		if i := slices.IndexFunc(visits, func(v visit) bool { return v.machine == e.machine }); i >= 0 {
			visits[i] = visit{e.machine, max(visits[i].lastIn, e.Begin), min(visits[i].firstOut, e.End)}
		} else {
			meetings[k] = append(visits, visit{e.machine, e.Begin, e.End})
		}
	}
	for _, visits := range meetings {
		for _, from := range visits {
			for _, to := range visits {
				l.see(from.machine, to.machine, from.lastIn, to.firstOut)
			}
		}
	}
	return l
}

// offsets returns what to add to each machine's clock. It settles one machine at a time, the most closely bound by
// those settled first.
func (l leads) offsets() []time.Duration {
	offsets, settled := make([]time.Duration, len(l)), make([]bool, len(l))
	ranges := slices.Repeat([]bounds{{-unbounded, unbounded}}, len(l))
	for next := 0; next >= 0; {
		m := next
		offsets[m], settled[m], next = ranges[m].pick(), true, -1
		for other := range l {
			if settled[other] {
				continue
			}
			b := &ranges[other]
			if lead := l[m][other]; lead != unbounded {
				b.least = max(b.least, offsets[m]-lead)
			}
			if lead := l[other][m]; lead != unbounded {
				b.most = min(b.most, offsets[m]+lead)
			}
			if next < 0 || b.width() < ranges[next].width() {
				next = other
			}
		}
	}
	return offsets
}

// bounds are the offsets that put no effect before its cause. If clocks drift, least may exceed most.
type bounds struct{ least, most time.Duration }

func (b bounds) width() float64 { return float64(b.most) - float64(b.least) }

// pick leaves a clock alone that may be right. Otherwise it takes the latency to be the same both ways.
func (b bounds) pick() time.Duration {
	switch {
	case b.least <= 0 && 0 <= b.most:
		return 0
	case b.most == unbounded:
		return b.least
	case b.least == -unbounded:
		return b.most
	}
	return b.least/2 + b.most/2
}
