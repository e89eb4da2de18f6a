package join

import "github.com/yonder-hpc/yonder/internal/observe"

// Observing is the part of Settings that says what a rank records of itself.
type Observing struct {
	Count bool // keep the counters
}

func (*Observing) completeObserving() error { return nil }

// observation is a job's recorder, and where its reports go.
type observation struct {
	recorder *observe.Recorder // nil unless observed
}

func (j *Job) observe(s Observing) {
	if s.Count {
		j.recorder = j.engine.Observe(0)
	}
}

// Report passes on what has been recorded, for a rank that is about to exit without closing the job.
func (*Job) Report() {}

// reportAround runs what closes the engine, and passes on all that was recorded.
func (j *Job) reportAround(closeEngine func() error) error {
	err := closeEngine()
	if j.recorder != nil {
		j.recorder.Stop()
	}
	return err
}
