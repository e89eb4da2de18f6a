package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func read(t *testing.T, text string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	list, err := readHostFile(path)
	return fmt.Sprint(list.hosts), err
}

func TestHostFilesThatPeopleHave(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb\na\n": "[{a 1 0} {b 1 0} {a 1 0}]",
		"\ufeffa:4\r\n\r\n# spare\r\n\tb slots=2": "[{a 4 0} {b 2 0}]",
		"a\rb # old\r":                                                 "[{a 1 0} {b 1 0}]",
		"\xff\xfea\x00:\x002\x00\r\x00\n\x00":                          "[{a 2 0}]",
		"n-1.example.org:010\n192.0.2.7:3\nme@gpu_1":                   "[{n-1.example.org 10 0} {192.0.2.7 3 0} {me@gpu_1 1 0}]",
		"2001:db8::4\n[2001:db8::1]:4\nme@[::1]\nfe80::1%eth0 slots=2": "[{2001:db8::4 1 0} {2001:db8::1 4 0} {me@::1 1 0} {fe80::1%eth0 2 0}]",
		// Open MPI, MPICH, PBS and LSF
		"a slots=2 max-slots=4\nb max_slots=3 // spare\nc SLOTS = 2 username=me\nd cpu=2": "[{a 2 4} {b 3 3} {me@c 2 0} {d 2 0}]",
		"a:2 binding=user:0,1 ifhn=a-ib\nb:2 user=me":                                     "[{a 2 0} {me@b 2 0}]",
		"a np=8\nb np=4":    "[{a 8 0} {b 4 0}]",
		"a a b\n":           "[{a 1 0} {a 1 0} {b 1 0}]",
		"a 4 b 2\nc 1\n3*d": "[{a 4 0} {b 2 0} {c 1 0} {d 3 0}]",
	} {
		if got, err := read(t, text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestBadHostLinesAreNamed(t *testing.T) {
	for _, line := range []string{
		"-oProxyCommand=x", "-l@a", "a@-b", "a;b", "$(a)", "::1%$(a)", "our hosts", "a,b", "a:", ":4", "a:0", "a:-1", "a:x", "a:2:3",
		"a slots=", "a:2 slots=2", "a slots=4 max_slots=2", "a:99999999999", "n[1-4]", "[a]", "a\x00", "4", "010.0.0.1", "a port=22", "a user=-l",
	} {
		if _, err := read(t, "# hosts\nfine\n"+line+"\n"); err == nil || !strings.Contains(err.Error(), "line 3: ") {
			t.Errorf("%q: got the error %v", line, err)
		}
	}
	if _, err := read(t, "# nobody\n"); err == nil {
		t.Error("a file without a host is accepted")
	}
}

// FuzzHostFile checks that what is accepted is safe to give to ssh.
func FuzzHostFile(f *testing.F) {
	f.Add("a:4\r\nme@b slots=2 # c\n[::1]:3")
	f.Fuzz(func(t *testing.T, text string) {
		var list hostList
		if list.parse(text) != nil {
			return
		}
		for _, host := range list.hosts {
			if host.Name[0] == '-' || strings.ContainsAny(host.Name, " \t\n'\"`$;&|<>()*\\") || host.Slots < 1 {
				t.Errorf("%+v is accepted", host)
			}
		}
	})
}

func TestSlurmNodeLists(t *testing.T) {
	for list, want := range map[string]string{
		"a": "a", "a,b7": "a b7", "n[08-10,15],gpu": "n08 n09 n10 n15 gpu", "n[9-10]-ib": "n9-ib n10-ib", "r[1-2]n[1,3]": "r1n1 r1n3 r2n1 r2n3",
		"n[1-": "", "n[2-1]": "", "n[a]": "", "n[0-9999999999]": "",
	} {
		if names, err := expandNodes(list); strings.Join(names, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %v, %v", list, names, err)
		}
	}
}
