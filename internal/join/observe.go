package join

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// Observing is the part of Settings that says what a rank records of itself. What yonder run asks for comes on top.
type Observing struct {
	Count      bool   // keep the counters
	PrintStats bool   // YONDER_STATS=on
	TraceFile  string // YONDER_TRACE

	events int // that the ranks of a trace share
}

func (s *Observing) completeObserving() (err error) {
	if err := settings.Trace.Fill(&s.TraceFile); err != nil {
		return err
	}
	if s.PrintStats, err = settings.Stats.Get(); err != nil || s.TraceFile == "" || s.events > 0 {
		return err
	}
	if err := observe.CheckTrace(s.TraceFile); err != nil {
		return fault.New(fault.ErrInvalid, "YONDER_TRACE: %v", err)
	}
	// The program may change its folder before it closes the job.
	if s.TraceFile, err = filepath.Abs(s.TraceFile); err != nil {
		return err
	}
	s.events, err = settings.TraceEvents.Get()
	return err
}

// ErrTrace is a failure to write the file that YONDER_TRACE names.
var ErrTrace = errors.New("YONDER_TRACE")

// observation is a job's recorder, and where its reports go.
type observation struct {
	Observing
	recorder     *observe.Recorder // nil unless observed
	tellLauncher func()            // nil unless yonder run has asked
}

func (j *Job) observe(s Observing) {
	j.Observing = s
	events, err := settings.Report.Get()
	asked := err == nil && settings.Report.Text() != "" && bootstrap.CanReport(j.session)
	if !asked {
		events = 0
	}
	if s.TraceFile != "" {
		events = max(events, observe.Share(s.events, j.engine.Size()))
	}
	if !asked && !s.Count && !s.PrintStats && events == 0 {
		return
	}
	j.recorder = j.engine.Observe(events)
	if asked {
		sent := 0
		j.tellLauncher = bootstrap.Reporter(j.session, func() []byte {
			report := j.recorder.Report(sent)
			sent += len(report.Events)
			return report.Encode()
		})
	}
}

// Counters returns what the rank has done so far, or nil if it does not count.
func (j *Job) Counters() []observe.Counter {
	if j.recorder == nil {
		return nil
	}
	return j.recorder.Counters().Counters
}

// Log gives gaspi_run a text for gaspi_logger.
func (j *Job) Log(text []byte) { bootstrap.Log(j.session, text) }

// Report passes on what has been recorded, for a rank that will exit without closing the job.
func (j *Job) Report() {
	if !j.closed.Load() {
		j.report()
	}
}

func (j *Job) report() {
	if j.tellLauncher != nil {
		j.tellLauncher()
	}
	if j.PrintStats {
		report := j.recorder.Counters()
		fmt.Fprintln(os.Stderr, report.Table())
	}
}

// reportAround runs what closes the engine, and passes on all that was recorded. For a trace of their own, ranks each
// leave a part beside the file first. Rank 0 merges those afterwards, since its engine closes only once all have begun to.
func (j *Job) reportAround(ctx context.Context, closeEngine func(context.Context) error) error {
	if j.recorder == nil {
		return closeEngine(ctx)
	}
	var traceErr error
	if j.TraceFile != "" && j.engine.Rank() != 0 {
		traceErr = j.leavePart()
	}
	err := closeEngine(ctx)
	j.recorder.Stop()
	j.report()
	if j.TraceFile != "" && j.engine.Rank() == 0 {
		traceErr = j.mergeParts()
	}
	if traceErr != nil {
		return errors.Join(err, fmt.Errorf("close: %w: %w", ErrTrace, traceErr))
	}
	return err
}

// partFile is named for the job, so that a part left by another is never taken for one of ours.
func (j *Job) partFile(rank int) string {
	job := sha256.Sum256(append([]byte("trace"), j.session.Secret()...))
	return fmt.Sprintf("%s.%x.%d.part", j.TraceFile, job[:4], rank)
}

func (j *Job) leavePart() error {
	report := j.recorder.Report(0)
	return observe.ReplaceFile(j.partFile(report.Rank), 0o600, func(w io.Writer) error {
		_, err := w.Write(report.Encode())
		return err
	})
}

func (j *Job) mergeParts() error {
	all := observe.NewCollection(j.engine.Size(), observe.Share(j.events, j.engine.Size()))
	own := j.recorder.Report(0)
	problems := all.Add(0, 0, own.Encode())
	for rank := 1; rank < j.engine.Size(); rank++ {
		part, err := os.ReadFile(j.partFile(rank))
		if err == nil {
			err = errors.Join(all.Add(rank, 0, part), os.Remove(j.partFile(rank)))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // the notes name those
			problems = errors.Join(problems, fmt.Errorf("rank %d: %w", rank, err))
		}
	}
	notes, err := all.WriteTrace(j.TraceFile)
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, "yonder:", note)
	}
	return errors.Join(problems, err)
}
