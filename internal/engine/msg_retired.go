package engine

// retired is the spaces that were freed lately, whose late messages are refused. A message for one that has been
// forgotten waits like any other that nobody receives.
type retired struct {
	latest, older map[uint64]struct{}
	// pending are freed too, but refuse nothing yet: see Group.Free.
	pending []*Space
}

const (
	keptRetired = 2048 // at least
	keptPending = 64
)

func (r *retired) has(id uint64) bool {
	_, latest := r.latest[id]
	_, older := r.older[id]
	return latest || older
}

func (r *retired) add(id uint64) {
	if len(r.latest) == keptRetired {
		r.latest, r.older = r.older, r.latest
		clear(r.latest)
	}
	if r.latest == nil {
		r.latest = map[uint64]struct{}{}
	}
	r.latest[id] = struct{}{}
}

func (l *Lane) retireLater(s *Space) {
	r := &l.retired
	if r.pending = append(r.pending, s); len(r.pending) > keptPending {
		r.pending[0].free(closedError("group"))
		r.pending[0], r.pending = nil, r.pending[1:]
	}
}
