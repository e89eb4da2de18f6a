package launch

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/yonder-hpc/yonder/internal/bootstrap"
)

// LocalHost is the one name that is started without ssh.
const LocalHost = "localhost"

// maxRanksPerHost keeps a mistyped count from swamping a machine. Each rank also takes a thread of its supervisor.
const maxRanksPerHost = 4096

// A Host is one line of a host file. A name may repeat.
type Host struct {
	Name  string // as ssh takes it: [user@]name or address
	Slots int
}

// A Place is where one rank runs.
type Place struct {
	Rank, Size int
	Host       string
	LocalRank  int // among the ranks of its host
}

// Places deals ranks to the hosts' slots in order, and starts over if there are more ranks than slots. With ranks 0
// it fills each slot once.
func Places(hosts []Host, ranks int) ([]Place, error) {
	slots := 0
	for _, host := range hosts {
		if err := host.check(); err != nil {
			return nil, err
		}
		slots += host.Slots
	}
	if ranks == 0 {
		ranks = slots
	}
	if ranks < 1 || ranks > bootstrap.MaxRanks {
		return nil, fmt.Errorf("a job has from 1 to %d ranks, not %d", bootstrap.MaxRanks, ranks)
	}
	if len(hosts) == 0 {
		hosts = []Host{{LocalHost, ranks}}
	}
	places := make([]Place, 0, ranks)
	taken := map[string]int{}
	for i := 0; len(places) < ranks; i++ {
		host := hosts[i%len(hosts)]
		for range min(host.Slots, ranks-len(places)) {
			places = append(places, Place{Rank: len(places), Size: ranks, Host: host.Name, LocalRank: taken[host.Name]})
			if taken[host.Name]++; taken[host.Name] > maxRanksPerHost {
				return nil, fmt.Errorf("%s would have more than %d ranks", host.Name, maxRanksPerHost)
			}
		}
	}
	return places, nil
}

// ByHost groups places by host, in the order in which the hosts first appear.
func ByHost(places []Place) [][]Place {
	var groups [][]Place
	index := map[string]int{}
	for _, place := range places {
		if _, known := index[place.Host]; !known {
			index[place.Host] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[place.Host]] = append(groups[index[place.Host]], place)
	}
	return groups
}

// isName allows nothing that ssh could take for an option, or that a shell in a ProxyCommand would interpret.
var isName = regexp.MustCompile(`^\w[\w.-]*$`).MatchString

func (h Host) check() error {
	user, name, hasUser := strings.Cut(h.Name, "@")
	if !hasUser {
		name = user
	}
	address, err := netip.ParseAddr(name)
	isAddress := err == nil && (address.Zone() == "" || isName(address.Zone()))
	if hasUser && !isName(user) || !isName(name) && !isAddress {
		return fmt.Errorf("%.80q is not a host name or an address", h.Name)
	}
	if h.Slots < 1 || h.Slots > bootstrap.MaxRanks {
		return fmt.Errorf("%s has %d slots, but must have from 1 to %d", h.Name, h.Slots, bootstrap.MaxRanks)
	}
	return nil
}

// ReadHostFile reads a file with a host on each line, as "host", "host:4" or "host slots=4".
func ReadHostFile(path string) ([]Host, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("host file: %w", err)
	}
	hosts, err := parseHosts(data)
	if err != nil {
		return nil, fmt.Errorf("host file %s: %w", path, err)
	}
	return hosts, nil
}

func parseHosts(data []byte) ([]Host, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // PowerShell's > writes UTF-16
	if err != nil {
		return nil, err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))
	var hosts []Host
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		host, err := parseHost(words)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w (write host, host:4 or host slots=4)", i+1, err)
		}
		hosts = append(hosts, host)
	}
	if len(hosts) == 0 {
		return nil, errors.New("it names no host")
	}
	return hosts, nil
}

func parseHost(words []string) (Host, error) {
	name, counts := words[0], []string(nil)
	// A bare IPv6 address has several colons. To take a count it needs brackets, or slots=.
	if colon := strings.LastIndex(name, ":"); strings.Count(name, ":") == 1 || colon > 0 && name[colon-1] == ']' {
		name, counts = name[:colon], append(counts, name[colon+1:])
	}
	if user, inside, ok := strings.Cut(name, "["); ok && strings.HasSuffix(inside, "]") && (user == "" || strings.HasSuffix(user, "@")) {
		if _, err := netip.ParseAddr(strings.TrimSuffix(inside, "]")); err == nil {
			name = user + strings.TrimSuffix(inside, "]")
		}
	}
	for _, word := range words[1:] {
		count, ok := strings.CutPrefix(word, "slots=")
		if !ok {
			return Host{}, fmt.Errorf("%.80q is not understood", word)
		}
		counts = append(counts, count)
	}

	host := Host{Name: name, Slots: 1}
	if len(counts) > 1 {
		return Host{}, errors.New("the number of slots is given twice")
	} else if len(counts) == 1 {
		var err error
		if host.Slots, err = strconv.Atoi(counts[0]); err != nil {
			return Host{}, fmt.Errorf("%.80q is not a number of slots", counts[0])
		}
	}
	return host, host.check()
}
