package observe

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// wireVersion changes with the fields of a Report, and with the numbers of the kinds and shapes.
const wireVersion = 2

// maxTime keeps sums of times from overflowing. It is some years.
const maxTime = 1 << 57

// Encode returns the report as it travels.
func (r *Report) Encode() []byte {
	data := bytes.NewBuffer([]byte{wireVersion})
	_ = gob.NewEncoder(data).Encode(r) // plain data always encodes
	return data.Bytes()
}

func decode(data []byte) (r Report, err error) {
	if len(data) > 0 && data[0] != wireVersion {
		return r, fmt.Errorf("the report has version %d, and this yonder reads version %d", data[0], wireVersion)
	}
	if len(data) == 0 || gob.NewDecoder(bytes.NewReader(data[1:])).Decode(&r) != nil || r.malformed() {
		return Report{}, errors.New("the report is malformed")
	}
	return r, nil
}

func (r *Report) malformed() bool {
	badTime := func(d time.Duration) bool { return d < 0 || d > maxTime }
	badCounter := func(c Counter) bool { return c.Kind >= kinds || min(c.Operations, c.Bytes, int64(c.Waiting)) < 0 }
	badEvent := func(e Event) bool {
		return e.Shape >= shapes || e.Kind >= kinds || e.Begin < 0 || e.End < e.Begin || e.End > maxTime || e.Peer < Nobody || e.Bytes < 0
	}
	return r.Machine < 0 || r.Dropped < 0 || r.Start < 0 || r.Start > math.MaxInt64-maxTime ||
		badTime(r.Elapsed) || badTime(r.Waiting) || badTime(r.FullSince) ||
		slices.ContainsFunc(r.Counters, badCounter) || slices.ContainsFunc(r.Events, badEvent) || slices.ContainsFunc(r.Unfinished, badEvent)
}
