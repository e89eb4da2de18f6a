package bench

import (
	"fmt"
	"io"
	"os"
)

// Progress is a line that rewrites itself on a terminal, and shows nowhere else.
type Progress struct{ terminal io.Writer }

// NewProgress returns the progress line of w.
func NewProgress(w io.Writer) Progress {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return Progress{w}
		}
	}
	return Progress{io.Discard}
}

// Show replaces the line's text.
func (p Progress) Show(text string) { fmt.Fprintf(p.terminal, "\r\x1b[K%s", text) }

// Clear removes the line.
func (p Progress) Clear() { p.Show("") }
