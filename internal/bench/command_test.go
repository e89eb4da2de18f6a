package bench

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestCommand(t *testing.T) {
	command := filepath.Join(t.TempDir(), "yonder")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", command, "../../cmd/yonder").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	bench := func(args string) (string, error) {
		out, err := exec.Command(command, strings.Fields("bench --time 1ms "+args)...).CombinedOutput()
		return string(out), err
	}

	t.Run("every row as JSON", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux measures memory")
		}
		out, err := bench("--json")
		var records []struct {
			Row   string
			Value float64
		}
		if err != nil || json.Unmarshal([]byte(out), &records) != nil || len(records) != len(Rows()) {
			t.Fatalf("error %v, output:\n%s", err, out)
		}
		for i, row := range Rows() {
			// Each process holds well over 100 kB, so less would mean that the ranks were not counted.
			if got := records[i]; got.Row != row.Name || got.Value <= 0 || row.Metric == Memory && got.Value < 1e5*float64(row.Shape.Ranks) {
				t.Errorf("%s: got %+v", row.Name, got)
			}
		}
	})
	t.Run("a table over TCP", func(t *testing.T) {
		out, err := bench("--transport tcp pingpong/8B get")
		lines := strings.Split(strings.TrimSpace(out), "\n")
		if err != nil || len(lines) != 3 || !strings.HasPrefix(lines[1], "pingpong/8B ") || !strings.HasPrefix(lines[2], "get ") {
			t.Errorf("error %v, output:\n%s", err, out)
		}
		if runtime.GOMAXPROCS(0) > 1 && strings.Count(out, "socket") != 2 {
			t.Errorf("the limits are not a socket's:\n%s", out)
		}
	})
	t.Run("bad arguments", func(t *testing.T) {
		for args, want := range map[string]string{"nothing": "fetch-add", "--transport pigeon get": "pigeon", "--time 0": "--time"} {
			if out, err := bench(args); err == nil || !strings.Contains(out, want) {
				t.Errorf("%s: error %v, output:\n%s", args, err, out)
			}
		}
	})
}

func TestRoundNamesAContestantThatFails(t *testing.T) {
	broken := Contestant{Name: "broken", Command: func(Shape) []string { return []string{"sh", "-c", "echo no such library; exit 3"} }}
	_, err := Round{Contestants: []Contestant{broken}, Rows: Rows()[:1], Budget: time.Millisecond}.Run(t.Context())
	if want := "start 2 ranks of broken: the job ended early\nno such library"; err == nil || err.Error() != want {
		t.Errorf("got error %v, want %q", err, want)
	}
}
