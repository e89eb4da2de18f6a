// Package settings defines every YONDER_* variable: its parsing, its check, its default and its line in the manual.
// A new setting is one line in table.go.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

const prefix = "YONDER_"

// A Kind is a set of values, and how they are written.
type Kind[T comparable] struct {
	want  string
	parse func(string) (T, bool)
}

// Parse refuses a bad text with ErrInvalid, under the name of the variable that it is for.
func (k Kind[T]) Parse(name, text string) (T, error) {
	value, ok := k.parse(strings.TrimSpace(text)) // a file of variables may have CRLF
	if !ok {
		return value, fault.New(fault.ErrInvalid, "%s is %q, and must be %s", name, text, k.want)
	}
	return value, nil
}

// Number is a decimal number within bounds.
func Number(least, most int) Kind[int] {
	want := fmt.Sprintf("a number from %d to %d", least, most)
	if most == math.MaxInt {
		want = fmt.Sprintf("a number from %d up", least)
	}
	return Kind[int]{want, func(s string) (int, bool) {
		n, err := strconv.Atoi(s)
		return n, err == nil && least <= n && n <= most
	}}
}

func duration(least time.Duration) Kind[time.Duration] {
	return Kind[time.Duration]{fmt.Sprintf("a duration such as 90s or 10m, of %v or more", least), func(s string) (time.Duration, bool) {
		d, err := time.ParseDuration(s)
		return d, err == nil && d >= least
	}}
}

func oneOf(words ...string) Kind[string] {
	return Kind[string]{"one of " + strings.Join(words, ", "), func(s string) (string, bool) { return s, slices.Contains(words, s) }}
}

func toggle(yes string) Kind[bool] {
	return Kind[bool]{yes + " or off", func(s string) (bool, bool) {
		on := s == yes || s == "on" || s == "1"
		return on, on || s == "off" || s == "0"
	}}
}

// A Setting is one variable, which a flag or an option may override.
type Setting[T comparable] struct {
	Name   string
	preset string
	kind   Kind[T]
}

type entry struct {
	name, preset, doc string
	check             func(text string) error
}

var table []entry

func define[T comparable](name, preset string, kind Kind[T], doc string) Setting[T] {
	s := Setting[T]{prefix + name, preset, kind}
	table = append(table, entry{s.Name, preset, doc, func(text string) error { _, err := s.Parse(text); return err }})
	return s
}

// Parse reads a flag's or a variable's text. An empty one gives the default, or else zero.
func (s Setting[T]) Parse(text string) (value T, err error) {
	if strings.TrimSpace(cmp.Or(text, s.preset)) == "" {
		return value, nil
	}
	return s.kind.Parse(s.Name, cmp.Or(text, s.preset))
}

// Get reads the variable.
func (s Setting[T]) Get() (T, error) { return s.Parse(strings.TrimSpace(os.Getenv(s.Name))) }

// Text is Get for a setting that takes any text.
func (s Setting[T]) Text() string { return cmp.Or(strings.TrimSpace(os.Getenv(s.Name)), s.preset) }

// Fill checks a value that a flag or an option has given, and replaces a zero one with the variable's.
func (s Setting[T]) Fill(value *T) (err error) {
	if *value == *new(T) {
		*value, err = s.Get()
	} else {
		*value, err = s.Parse(fmt.Sprint(*value))
	}
	return err
}

func indexOf(name string) int {
	return slices.IndexFunc(table, func(e entry) bool { return e.name == name })
}

// Check refuses the bad values among NAME=VALUE pairs, and the misspelt names.
func Check(environ []string) error {
	_, err := Unknown(environ)
	for _, pair := range environ {
		name, text, _ := strings.Cut(pair, "=")
		if i := indexOf(name); i >= 0 {
			err = errors.Join(err, table[i].check(text))
		}
	}
	return err
}

// Unknown returns the YONDER_* names that are no setting, which a site may use for ends of its own. One that is
// nearly a setting's is an error instead: the job would not run as its user meant.
func Unknown(environ []string) (names []string, err error) {
	for _, pair := range environ {
		name, text, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(name, prefix) || text == "" || slices.ContainsFunc(foreign, func(p string) bool { return strings.HasPrefix(name, p) }) {
			continue
		}
		if indexOf(name) >= 0 {
			continue
		}
		away := func(e entry) int { return distance(strings.ToUpper(name), e.name) }
		if e := slices.MinFunc(table, func(a, b entry) int { return away(a) - away(b) }); away(e) <= (len(e.name)-len(prefix)+1)/4 && e.doc != "" {
			err = errors.Join(err, fault.New(fault.ErrInvalid, "%s is not a setting: did you mean %s?", name, e.name))
		} else {
			names = append(names, name)
		}
	}
	return names, err
}

// distance counts the letters to add, drop or change to make b of a.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
