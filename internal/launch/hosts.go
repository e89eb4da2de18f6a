package launch

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// LocalHost stands for this machine, whatever it was called, and is started without ssh.
const LocalHost = "localhost"

// maxRanksPerHost keeps a mistyped count from swamping a machine. Each rank also takes a thread of its supervisor.
const maxRanksPerHost = 4096

// A Host is one entry of a host file. A name may repeat.
type Host struct {
	Name     string // as ssh takes it: [user@]name or address
	Slots    int
	MaxSlots int // the most ranks that it takes when there are more ranks than slots; 0 means any
}

// A Place is where one rank runs.
type Place struct {
	Rank, Size int
	Part       int
	Host       string
	LocalRank  int // among the ranks of its host
}

// Slots returns the sum of the hosts'.
func Slots(hosts []Host) (slots int) {
	for _, host := range hosts {
		slots += host.Slots
	}
	return slots
}

// Places deals ranks to the hosts' slots in order, and starts over if there are more ranks than slots.
func (c Config) Places() (places []Place, err error) {
	shared := newDealer(c.Hosts)
	names, taken := hostNames{}, map[string]int{}
	for i, part := range c.parts() {
		d := shared
		if part.Hosts != nil {
			d = newDealer(part.Hosts)
		}
		for _, host := range d.hosts {
			if err := host.Check(); err != nil {
				return nil, err
			}
		}
		ranks := cmp.Or(part.Ranks, Slots(part.Hosts), Slots(c.Hosts))
		if ranks < 1 || ranks > settings.MaxRanks-len(places) {
			return nil, fmt.Errorf("a job has from 1 to %d ranks, not %d", settings.MaxRanks, len(places)+ranks)
		}
		for range ranks {
			name, ok := d.deal()
			if !ok {
				return nil, fmt.Errorf("there is no place for rank %d: every host has reached its max-slots", len(places))
			}
			name = names.of(name)
			places = append(places, Place{Rank: len(places), Part: i, Host: name, LocalRank: taken[name]})
			if taken[name]++; taken[name] > maxRanksPerHost {
				return nil, fmt.Errorf("%s would have more than %d ranks", name, maxRanksPerHost)
			}
		}
	}
	for i := range places {
		places[i].Size = len(places)
	}
	return places, nil
}

type dealer struct {
	hosts      []Host
	dealt      []int // by host
	next, used int   // the host in turn, and its slots filled in this turn
}

func newDealer(hosts []Host) *dealer {
	if len(hosts) == 0 {
		hosts = []Host{{Name: LocalHost, Slots: 1}}
	}
	return &dealer{hosts: hosts, dealt: make([]int, len(hosts))}
}

func (d *dealer) deal() (name string, ok bool) {
	for range len(d.hosts) + 1 {
		if h := d.hosts[d.next]; d.used < h.Slots && (h.MaxSlots == 0 || d.dealt[d.next] < h.MaxSlots) {
			d.used++
			d.dealt[d.next]++
			return h.Name, true
		}
		d.next, d.used = (d.next+1)%len(d.hosts), 0
	}
	return "", false
}

// hostNames gives each machine one name: LocalHost, or else its first spelling.
type hostNames map[string]string

func (names hostNames) of(spelling string) string {
	at := strings.Index(spelling, "@") + 1
	login, name := spelling[:at], strings.ToLower(spelling[at:])
	if names[login+name] == "" {
		names[login+name] = spelling
		if (login == "" || login == ownLogin()) && isThisMachine(name) {
			names[login+name] = LocalHost
		}
	}
	return names[login+name]
}

var ownLogin = sync.OnceValue(func() string {
	if me, err := user.Current(); err == nil {
		return me.Username + "@"
	}
	return ""
})

func isThisMachine(name string) bool {
	if name == LocalHost {
		return true
	}
	if address, err := netip.ParseAddr(name); err == nil {
		return slices.Contains(ownAddresses(), address.WithZone(""))
	}
	own, _ := os.Hostname() // without it, ssh is used
	own = strings.ToLower(own)
	if name == own || strings.HasPrefix(own, name+".") {
		return true
	}
	if !strings.HasPrefix(name, own+".") || strings.Contains(own, ".") {
		return false
	}
	// A scheduler adds the domain to our name, but another domain may have a machine of that name too.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	return slices.ContainsFunc(found, func(a netip.Addr) bool { return a.IsLoopback() || slices.Contains(ownAddresses(), a.Unmap()) })
}

var ownAddresses = sync.OnceValue(func() []netip.Addr {
	own := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	addresses, _ := net.InterfaceAddrs() // without them, ssh is used
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
})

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

// Check refuses a host that cannot be, or that ssh would misread.
func (h Host) Check() error {
	login, name, hasLogin := strings.Cut(h.Name, "@")
	if !hasLogin {
		name = login
	}
	address, err := netip.ParseAddr(name)
	isAddress := err == nil && (address.Zone() == "" || isName(address.Zone()))
	isNumber := strings.Trim(name, "0123456789.") == "" // ssh takes 4 for an address, and 010 for octal
	switch {
	case hasLogin && !isName(login) || !isAddress && (!isName(name) || isNumber):
		return fmt.Errorf("%.80q is not a host name or an address", h.Name)
	case h.Slots < 1 || h.Slots > settings.MaxRanks:
		return fmt.Errorf("%s has %d slots, but must have from 1 to %d", h.Name, h.Slots, settings.MaxRanks)
	case h.MaxSlots != 0 && h.MaxSlots < h.Slots:
		return fmt.Errorf("%s has %d slots, but max-slots is %d", h.Name, h.Slots, h.MaxSlots)
	}
	return nil
}
