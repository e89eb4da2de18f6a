//go:build linux && amd64

package structure

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/yonder-hpc/yonder"

// layers lists the library from the bottom up. A package belongs to the longest name that its path begins with, and
// imports from its own layer or from those below.
var layers = [][]string{
	{"internal/base"},
	{"internal/memory", "internal/engine/wire", "internal/engine/dtype", "internal/engine/match", "internal/engine/schedule", "internal/observe"},
	{"internal/transport", "internal/bootstrap"},
	{"internal/engine"},
	{"internal/collective", "internal/am", "internal/value"},
	{"internal/join", "internal/armcicore", "internal/gaspicore"},
	{"."},
	{"internal/join/face"},
	{"gaspi", "armci", "lci", "photon", "grid", "yondertest"},
	{"capi", "cmd", "examples", "internal/bench", "internal/launch", "internal/test", "internal/transport/transporttest", "internal/transport/ofi/"},
}

func layerOf(path string) int {
	layer, longest := -1, ""
	for i, names := range layers {
		for _, name := range names {
			if (path == name || strings.HasPrefix(path, strings.TrimSuffix(name, "/")+"/")) && len(name) > len(longest) {
				layer, longest = i, name
			}
		}
	}
	return layer
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	c := exec.Command("go", args...)
	c.Dir = "../../.."
	out, err := c.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestImportsPointDown(t *testing.T) {
	listing := goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	for line := range strings.Lines(listing) {
		var ours []string
		for path := range strings.FieldsSeq(line) {
			if rest, ok := strings.CutPrefix(path, module); ok {
				ours = append(ours, strings.TrimPrefix("."+rest, "./"))
			}
		}
		if len(ours) == 0 {
			continue
		}
		importer := ours[0]
		if layerOf(importer) < 0 {
			t.Errorf("%s is in no layer", importer)
			continue
		}
		publicOnly := importer == "grid" || strings.HasPrefix(importer, "examples/")
		for _, imported := range ours[1:] {
			if layerOf(imported) > layerOf(importer) || publicOnly && strings.HasPrefix(imported, "internal/") {
				t.Errorf("%s imports %s", importer, imported)
			}
		}
	}
}

func TestIntendedInlining(t *testing.T) {
	want := []string{
		"Ended", "Request.Finish", "Request.Finished", "(*Lane).canPeek", "(*Lane).peekSpins", "(*Group).healthy",
		"(*Space).idle", "(*Space).header", "(*peer).hasPeeker", "(*Lane).recyclePlain", "(*Remote).direct", "(*Remote).holds",
		"(*Remote).readCounts", "(*Lock).TryLock", "(*Lock).Unlock",
		"(*hazards).first", "(*hazard).try", "(*hazard).leave", "Known", "(*inRing).peek",
	}
	out := goCommand(t, "build", "-gcflags=-m", "./internal/engine", "./internal/engine/dtype", "./internal/transport/shm",
		"./internal/base/cpu")
	for _, m := range regexp.MustCompile(`can inline (\S+)`).FindAllStringSubmatch(out, -1) {
		want = slices.DeleteFunc(want, func(name string) bool { return name == m[1] })
	}
	if len(want) > 0 {
		t.Errorf("these are no longer inlined: %s", want)
	}
}
