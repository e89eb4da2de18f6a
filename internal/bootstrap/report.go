package bootstrap

import (
	"sync"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// underYonderRun returns the session's way to yonder run, or nil under any other launcher.
func underYonderRun(s Session) *extended {
	if ours, ok := s.(*session); ok {
		if e, ok := ours.via.(*extended); ok {
			return e
		}
	}
	return nil
}

// CanReport reports whether the session's launcher takes reports.
func CanReport(s Session) bool { return underYonderRun(s) != nil }

// Reporter sends what next returns whenever the launcher asks, and whenever the result is called. Calls of next never
// overlap, and arrive in their order. The session must be one that CanReport.
func Reporter(s Session, next func() []byte) (report func()) {
	l := underYonderRun(s).link
	var mu sync.Mutex
	report = func() {
		mu.Lock()
		defer mu.Unlock()
		_ = l.send(pmi.Message{Command: pmi.Report, Payload: next()}) // the reader sees a broken connection too
	}
	l.reporter.Store(&report)
	return report
}

func (l *link) report() {
	if report := l.reporter.Load(); report != nil {
		(*report)()
	}
}
