package engine

// HasWork reports whether Progress has a completer to call. It is for use in Condition.Ready only.
func (l *Lane) HasWork() bool { return !l.finished.Empty() }

// callsPerProgress bounds the work of one Progress.
const callsPerProgress = 32

// Progress polls once and then, outside the lock, calls the completers that are due. It reports whether anything
// happened. Any number of goroutines may call it at once.
func (l *Lane) Progress() (worked bool) {
	l.lock()
	if !l.HasWork() {
		worked = l.pollOnce()
	}
	for range callsPerProgress {
		o := l.finished.Pop()
		if o == nil {
			break
		}
		var st Status
		c := o.completer
		err := l.end(o, &st)
		more := l.HasWork()
		l.unlock()
		if c.Complete(st, err); !more {
			return true
		}
		worked = true
		l.lock()
	}
	l.unlock()
	return worked
}
