package settings

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

func TestTheManualHasTheTable(t *testing.T) {
	const path = "../../../docs/settings.md"
	rows := "| Variable | Default | Meaning |\n|---|---|---|\n"
	for _, e := range table {
		if err := e.check(""); err != nil {
			t.Errorf("the default is refused: %v", err)
		}
		if e.preset != "" {
			e.preset = "`" + e.preset + "` "
		}
		if e.doc != "" {
			rows += fmt.Sprintf("| %#q | %s| %s |\n", e.name, e.preset, e.doc)
		}
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	old := regexp.MustCompile(`(?m)^\| Variable .*\n(\|.*\n)*`).Find(page)
	if *update {
		err = os.WriteFile(path, []byte(strings.Replace(string(page), string(old), rows, 1)), 0o600)
	} else if string(old) != rows {
		err = errors.New("docs/settings.md differs from the table: run go test ./internal/base/settings -update")
	}
	if err != nil {
		t.Error(err)
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for pair := range strings.FieldsSeq("TRANSPORT=pigeon INTERFACE=10.1/16 NETWORK_TIMEOUT=30 NETWORK_TIMEOUT=999ms START_TIMEOUT=-1s CREDIT=4095 " +
		"EAGER_LIMIT=0x10 RING_SIZE=10000 RING_SIZE=4096 SINGLE_COPY=maybe STATS=loud SIZE=0 TRACE=on ENCRYPT=no RANK=-1 ROOT=host ROOT=:7 ROOT=host:0 ROOT=host:65536") {
		name, value, _ := strings.Cut(prefix+pair, "=")
		if err := Check([]string{prefix + pair}); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), fmt.Sprintf("%s is %q", name, value)) {
			t.Errorf("%s: %v", pair, err)
		}
	}
	if err := Check([]string{"YONDER_SINGLE_COPY=0", "YONDER_STATS=1", "YONDER_SIZE=010\r", "YONDER_ROOT=[::1]:7", "YONDER_CREDIT="}); err != nil {
		t.Error(err)
	}
}

func TestAnOptionComesFirstAndIsChecked(t *testing.T) {
	for _, c := range []struct {
		variable     string
		option, want time.Duration // 0 for a refusal
	}{{"", 0, 30 * time.Second}, {"5s\r", 0, 5 * time.Second}, {"junk", time.Minute, time.Minute}, {"junk", 0, 0}, {"5s", 30, 0}} {
		t.Setenv(NetworkTimeout.Name, c.variable)
		got := c.option
		if err := NetworkTimeout.Fill(&got); (err != nil) != (c.want == 0) || err == nil && got != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestUnknownNames(t *testing.T) {
	names, err := Unknown([]string{"YONDER_HOME=/opt", "YONDER_PORT_80_TCP=x", "YONDER_SERVICE_HOST=x", "YONDER_CLAIMED=x", "YONDER=x", "YONDER_DIR=/opt"})
	if err != nil || !slices.Equal(names, []string{"YONDER_HOME", "YONDER_DIR"}) {
		t.Errorf("got %v, %v", names, err)
	}
	for typed, meant := range map[string]string{"TRANPORT": "TRANSPORT", "TRANSPROT": "TRANSPORT", "STAT": "STATS", "secret": "SECRET"} {
		if _, err := Unknown([]string{prefix + typed + "=x"}); err == nil || !strings.Contains(err.Error(), typed+" is not a setting: did you mean "+prefix+meant) {
			t.Errorf("%s: %v", typed, err)
		}
	}
}
