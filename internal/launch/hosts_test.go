package launch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestHostFilesThatPeopleHave(t *testing.T) {
	for text, want := range map[string][]Host{
		"a\nb\na\n": {{"a", 1}, {"b", 1}, {"a", 1}},
		"\ufeffa:4\r\n\r\n# spare\r\n\tb slots=2": {{"a", 4}, {"b", 2}},
		"a\rb # old\r":                             {{"a", 1}, {"b", 1}},
		"\xff\xfea\x00:\x002\x00\r\x00\n\x00":      {{"a", 2}},
		"n-1.example.org:2\n192.0.2.7:3\nme@gpu_1": {{"n-1.example.org", 2}, {"192.0.2.7", 3}, {"me@gpu_1", 1}},
		"2001:db8::4\n[2001:db8::1]:4\nme@[::1]\nfe80::1%eth0 slots=2": {
			{"2001:db8::4", 1}, {"2001:db8::1", 4}, {"me@::1", 1}, {"fe80::1%eth0", 2},
		},
	} {
		if got, err := parseHosts([]byte(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestBadHostLinesAreNamed(t *testing.T) {
	for _, line := range []string{
		"-oProxyCommand=x", "-l@a", "a@-b", "a;b", "$(a)", "::1%$(a)", "a b", "a,b", "a 4", "a:", ":4", "a:0", "a:-1", "a:x", "a:2:3",
		"a slots=", "a:2 slots=2", "a max_slots=4", "a:99999999999", "n[1-4]", "[a]", "a\x00",
	} {
		if _, err := parseHosts([]byte("# hosts\nfine\n" + line + "\n")); err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
			t.Errorf("%q: got the error %v", line, err)
		}
	}
	if _, err := parseHosts([]byte("# nobody\n")); err == nil {
		t.Error("a file without a host is accepted")
	}
}

// FuzzParseHosts checks that what is accepted is safe to give to ssh, and means the same when written out again.
func FuzzParseHosts(f *testing.F) {
	f.Add([]byte("a:4\r\nme@b slots=2 # c\n[::1]:3"))
	f.Add([]byte("\xfe\xff\x00a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		hosts, err := parseHosts(data)
		if err != nil {
			return
		}
		var text []byte
		for _, host := range hosts {
			if host.Name[0] == '-' || strings.ContainsAny(host.Name, " \t\n'\"`$;&|<>()*\\") || host.Slots < 1 {
				t.Errorf("%+v is accepted", host)
			}
			text = fmt.Appendf(text, "%s slots=%d\n", host.Name, host.Slots)
		}
		if again, err := parseHosts(text); err != nil || !slices.Equal(again, hosts) {
			t.Errorf("%v came back as %v, %v", hosts, again, err)
		}
	})
}

func TestProcessMapping(t *testing.T) {
	places, err := Places([]Host{{"a", 2}, {"b", 2}, {"c", 1}}, 6)
	if got, want := processMapping(places), "(vector,(0,2,2),(2,1,1),(0,1,1))"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
