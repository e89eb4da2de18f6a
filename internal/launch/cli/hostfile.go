package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/yonder-hpc/yonder/internal/launch"
)

// maxHostFile is room for a line for each rank of the largest job.
const maxHostFile = 64 << 20

// A hostList is hosts as Open MPI, MPICH, PBS and LSF write them.
type hostList struct {
	hosts   []launch.Host
	ignored []string // the keys that mean something only to MPICH
}

func readHostFile(path string) (list hostList, err error) {
	file, err := os.Open(path)
	if err != nil {
		return list, fmt.Errorf("host file: %w", err)
	}
	defer file.Close()
	// PowerShell's > writes UTF-16.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxHostFile))
	if len(text) == maxHostFile {
		err = errors.New("it is too long to be one")
	}
	if err == nil {
		err = list.parse(string(text))
	}
	if err != nil {
		return list, fmt.Errorf("host file %s: %w", path, err)
	}
	return list, nil
}

var (
	comment      = regexp.MustCompile(`(?m)(#|//).*$`)
	looseJoiners = regexp.MustCompile(`[\t\p{Zs}]*=[\t\p{Zs}]*`)
)

func (l *hostList) parse(text string) error {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text)
	text = looseJoiners.ReplaceAllString(comment.ReplaceAllString(text, ""), "=")
	oneLine := !strings.Contains(strings.TrimSpace(text), "\n")
	for i, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		for first := true; len(words) > 0; first = false {
			// LSF lists a job's hosts on one line. Elsewhere, several bare words are more likely a heading.
			name, rest, err := words[0], words[1:], error(nil)
			if words, err = l.add(name, rest); err == nil && !first && !oneLine && len(words) == len(rest) {
				err = fmt.Errorf("%.80q is not understood", name)
			}
			if err != nil {
				return fmt.Errorf("line %d: %w (write host, host:4 or host slots=4)", i+1, err)
			}
		}
	}
	if len(l.hosts) == 0 {
		return errors.New("it names no host")
	}
	return nil
}

// add takes a host and the words after it that describe it, and returns the others.
func (l *hostList) add(name string, words []string) (rest []string, err error) {
	var host launch.Host
	count := func(to *int, text string) {
		if n, bad := strconv.Atoi(text); bad != nil || n < 1 {
			err = fmt.Errorf("%.80q is not a number of slots", text)
		} else if *to != 0 {
			err = errors.New("the number of slots is given twice")
		} else {
			*to = n
		}
	}
	if times, after, ok := strings.Cut(name, "*"); ok {
		count(&host.Slots, times)
		name = after
	}
	// A bare IPv6 address has several colons. To take a count it needs brackets, or slots=.
	if colon := strings.LastIndex(name, ":"); strings.Count(name, ":") == 1 || colon > 0 && name[colon-1] == ']' {
		count(&host.Slots, name[colon+1:])
		name = name[:colon]
	}
	if login, inside, ok := strings.Cut(name, "["); ok && strings.HasSuffix(inside, "]") && (login == "" || strings.HasSuffix(login, "@")) {
		if _, err := netip.ParseAddr(strings.TrimSuffix(inside, "]")); err == nil {
			name = login + strings.TrimSuffix(inside, "]")
		}
	}
	for ; len(words) > 0 && (strings.Contains(words[0], "=") || strings.Trim(words[0], "0123456789") == ""); words = words[1:] {
		key, value, hasKey := strings.Cut(words[0], "=")
		if !hasKey {
			key, value = "slots", key
		}
		switch key = strings.ReplaceAll(strings.ToLower(key), "_", "-"); key {
		case "slots", "count", "cpu", "np":
			count(&host.Slots, value)
		case "max-slots", "slots-max", "max-count", "count-max", "max-cpu", "cpu-max":
			count(&host.MaxSlots, value)
		case "user", "username", "user-name":
			name = value + "@" + name
		case "binding", "ifhn":
			l.ignored = append(l.ignored, key)
		default:
			err = fmt.Errorf("%.80q is not understood", words[0])
		}
	}
	host.Name, host.Slots = name, cmp.Or(host.Slots, host.MaxSlots, 1)
	l.hosts = append(l.hosts, host)
	return words, cmp.Or(err, host.Check())
}
