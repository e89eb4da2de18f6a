package tcp

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// twoHosts puts each rank in a network namespace of its own, which ends with it. A cable joins their eth0, and both
// have a docker0 with the same address.
func twoHosts(t *testing.T) (a, b *process) {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "ip")
	testenv.Program(t, "nft")
	a, b = spawn(t, 0, syscall.CLONE_NEWNET), spawn(t, 1, syscall.CLONE_NEWNET)
	for _, host := range []*process{a, b} {
		host.do("sh ip link set lo up; ip link add docker0 type veth peer name container; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up",
			"sh nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }'")
	}
	a.do(fmt.Sprintf("sh ip link add eth0 type veth peer name eth0 netns %d", b.Pid))
	for i, host := range []*process{a, b} {
		host.do(fmt.Sprintf("sh for net in 192.0.2 198.51.100; do ip addr add $net.%d/24 dev eth0; done; ip addr add 2001:db8::%[1]d/64 dev eth0 nodad; ip link set eth0 up", i+1))
	}
	return a, b
}

// ignore makes a host drop the packets that match.
func (p *process) ignore(match string) {
	p.t.Helper()
	p.do("sh nft add rule inet t in " + match + " drop")
}

func TestAddressesAcrossHosts(t *testing.T) {
	t.Parallel()
	t.Run("only IPv6 gets through", func(t *testing.T) {
		a, b := twoHosts(t)
		b.ignore("meta nfproto ipv4")
		introduce(a, b, "")
		greetings(a, b)
	})
	t.Run("the interface limits the card", func(t *testing.T) {
		a, b := twoHosts(t)
		if card := a.ask("listen"); strings.Contains(card, "127.0.0.1") || strings.Contains(card, "[::1]") || strings.Contains(card, "fe80") {
			t.Errorf("the card %q has an address that no other host can use", card)
		}
		if card := a.ask("listen 198.51.100.0/24"); !strings.Contains(card, " 198.51.100.1:") || strings.Count(card, " ") != 2 {
			t.Errorf("the card is %q", card)
		}
		introduce(a, b, "198.51.100.0/24")
		greetings(a, b)
	})
	t.Run("only the interface listens, and it encrypts", func(t *testing.T) {
		a, b := twoHosts(t)
		introduce(a, b, "eth0")
		greetings(a, b)
		a.do("sh test $(ss -Hltn | wc -l) = 3; ! ss -Hltn | awk '{ print $4 }' | grep -Ev '^(192.0.2.1|198.51.100.1|.2001:db8::1.):'")
		wantText(t, a.ask("route")+b.ask("route"), "eth0 true}{  eth0 true}")
	})
	t.Run("nothing gets through", func(t *testing.T) {
		a, b := twoHosts(t)
		b.ignore("meta l4proto tcp")
		introduce(a, b, "")
		a.do("send")
		wantText(t, a.ask("await"), "cannot reach rank 1", "192.0.2.2:", "198.51.100.2:", "[2001:db8::2]:", "timed out", "but not 172.17.0.1:")
	})
}

func TestCutOffHostIsLost(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (a, b *process) {
		a, b = twoHosts(t)
		introduce(a, b, "192.0.2.0/24")
		return a, b
	}
	eachState(t, start, func(t *testing.T, a, b *process, carryOn func()) {
		must(t, b.Signal(syscall.SIGSTOP))
		a.ignore("meta l4proto tcp")
		cut := time.Now()
		carryOn()
		if cause := a.ask("await"); !strings.Contains(cause, "timed out") || strings.Contains(cause, transport.ErrEnded.Error()) {
			t.Errorf("got %q, want a timeout", cause)
		}
		t.Logf("lost after %v, with a timeout of %v", time.Since(cut), shortTimeout)
	})
}

func TestCutOffInMidHandshake(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t)
	introduce(a, b, "192.0.2.0/24")
	must(t, b.Signal(syscall.SIGSTOP))
	a.do("send", "sh until ss -Htn state established | grep -q .; do sleep 0.01; done")
	a.ignore("meta l4proto tcp")
	wantText(t, a.ask("await"), "lost", "timed out")
}

func TestARejectingFirewallIsNoDeath(t *testing.T) {
	t.Parallel()
	// A reset is what a closed port sends.
	for answer, ended := range map[string]bool{"reject": false, "reject with tcp reset": true} {
		a, b := twoHosts(t)
		introduce(a, b, "eth0")
		b.do("sh cd /proc/sys/net; echo 0 >ipv4/icmp_ratelimit; echo 0 >ipv6/icmp/ratelimit; nft add rule inet t in meta l4proto tcp " + answer)
		a.do("send")
		if cause := a.ask("await"); !strings.Contains(cause, "refused") || strings.Contains(cause, transport.ErrEnded.Error()) != ended {
			t.Errorf("after %q, the peer was lost because %s", answer, cause)
		}
	}
}
