package main

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/yonder-hpc/yonder"
)

// readShare is collective. Ranks divide a plain file's bytes. One that is gzipped, or is FASTQ with wrapped lines, cannot be
// entered half way, so all read it, and take its records in turn.
func readShare(ctx context.Context, world *yonder.Group, name string, w *window) error {
	file, err := os.Open(name)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, errors.New("it is not a regular file"))
	}
	from := func(offset int64) *io.SectionReader { return io.NewSectionReader(file, offset, info.Size()-offset) }

	r := &reader{window: w, end: math.MaxInt64, turn: world.Rank(), turns: world.Size()}
	unzipped, err := gzip.NewReader(from(0))
	zipped := err == nil
	if zipped {
		r.open(unzipped, 0)
	} else {
		r.open(from(0), 0)
	}
	fasta := r.is('>')
	if !fasta && !r.is('@') && r.line != nil {
		return fmt.Errorf("it is neither FASTA nor FASTQ, since it begins with %.20q", r.line)
	}
	if !zipped && (fasta || !wrapped(from(0))) {
		// A share begins at a line of FASTA or a record of FASTQ, and ends where the next does.
		start := info.Size() * int64(world.Rank()) / int64(world.Size())
		for start > 0 {
			r.open(from(start-1), start-1)
			for r.line != nil && (r.at < start || !fasta && !r.is('@')) {
				r.next()
			}
			if start = r.at; fasta || r.line == nil || r.fastqRecord(false) == nil && (r.line == nil || r.fastqRecord(false) == nil) {
				break
			}
			start++ // Qualities may begin with @ too, but hardly pass for two records.
		}
		starts, err := yonder.AllgatherValues(ctx, world, start)
		if err != nil {
			return err
		}
		r.open(from(start), start)
		r.end, r.turn, r.turns = append(starts, info.Size())[world.Rank()+1], 0, 1
	}
	if fasta {
		err = r.fasta()
	} else {
		err = r.fastq()
	}
	return cmp.Or(r.failure(), err)
}

func wrapped(fastq io.Reader) bool {
	var r reader
	r.open(fastq, 0)
	r.next()
	r.next()
	return !r.is('+')
}

// A reader is at one line of a file.
type reader struct {
	*window
	lines       *bufio.Scanner
	line        []byte // without spaces around it; nil at the end
	at, after   int64  // where it begins and ends
	end         int64  // of this rank's share
	turn, turns int    // a record is this rank's if turn is 0
}

func (r *reader) open(in io.Reader, offset int64) {
	r.lines, r.after = bufio.NewScanner(in), offset
	r.lines.Buffer(make([]byte, 64<<10), math.MaxInt)
	r.lines.Split(func(data []byte, atEOF bool) (n int, line []byte, err error) {
		n, line, err = bufio.ScanLines(data, atEOF)
		r.after += int64(n)
		return n, line, err
	})
	if r.next(); offset == 0 && bytes.HasPrefix(r.line, []byte("\uFEFF")) {
		if r.line = r.line[len("\uFEFF"):]; len(r.line) == 0 {
			r.next()
		}
	}
}

// next skips blank lines.
func (r *reader) next() {
	for r.line = nil; len(r.line) == 0; r.line = bytes.TrimSpace(r.lines.Bytes()) {
		if r.at = r.after; !r.lines.Scan() {
			r.line = nil
			return
		}
	}
}

func (r *reader) is(mark byte) bool { return len(r.line) > 0 && r.line[0] == mark }

func (r *reader) failure() error {
	if err := r.lines.Err(); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it is cut off after %d bytes of text", r.after)
	} else if err != nil {
		return fmt.Errorf("after %d bytes of text: %w", r.after, err)
	}
	return nil
}

// beginRecord reports whether the record is this rank's.
func (r *reader) beginRecord() bool {
	r.restart()
	r.turn = (r.turn + 1) % r.turns
	return r.turn == 0
}

func (r *reader) fasta() (err error) {
	for mine := true; r.line != nil && r.at < r.end && err == nil; {
		header, at := r.is('>'), r.at
		if header {
			mine = r.beginRecord()
		} else if mine {
			err = r.slide(r.line)
		}
		if r.next(); header && r.line == nil {
			return fmt.Errorf("it is cut off in the record at byte %d, which has no sequence", at)
		}
	}
	// The k-mers that begin in this share are its own, though they end in the next.
	for left := r.k - 1; left > 0 && r.line != nil && !r.is('>') && err == nil; r.next() {
		n := min(left, len(r.line))
		err, left = r.slide(r.line[:n]), left-n
	}
	return err
}

func (r *reader) fastq() (err error) {
	for r.line != nil && r.at < r.end && err == nil {
		at := r.at
		if err = r.fastqRecord(r.beginRecord()); err == nil && r.at > r.end {
			err = fmt.Errorf("the record at byte %d holds what looks like another, at byte %d: use one rank, or gzip it", at, r.end)
		}
	}
	return err
}

func (r *reader) fastqRecord(count bool) error {
	at, letters, qualities := r.at, 0, 0
	if !r.is('@') {
		return fmt.Errorf("at byte %d, a record should begin with @", at)
	}
	for r.next(); r.line != nil && !r.is('+') && !r.is('@'); r.next() {
		if letters += len(r.line); count {
			if err := r.slide(r.line); err != nil {
				return err
			}
		}
	}
	whole := r.is('+')
	if whole {
		for r.next(); r.line != nil && qualities < letters; r.next() {
			qualities += len(r.line)
		}
	}
	switch {
	case whole && qualities == letters:
		return nil
	case r.line == nil && qualities <= letters:
		return fmt.Errorf("it is cut off in the record at byte %d, after %d bases and %d qualities", at, letters, qualities)
	}
	return fmt.Errorf("the record at byte %d has %d bases and %d qualities", at, letters, qualities)
}
