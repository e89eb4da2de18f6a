package yonder_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/testenv"
)

// These are the README's steps.
func TestUseFromOutsideTheCheckout(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the command twice")
	}
	const module = "github.com/yonder-hpc/yonder"
	git, root := testenv.Program(t, "git"), t.TempDir()
	if exec.Command(git, "rev-parse", "HEAD").Run() != nil {
		testenv.Missing(t, "this is not a git checkout")
	}
	env := append(os.Environ(), "GOBIN="+root, "GOWORK=off", "GOFLAGS=-trimpath")
	run := func(dir string, command ...string) string {
		t.Helper()
		c := exec.Command(command[0], command[1:]...)
		c.Dir, c.Env = dir, env
		out, err := c.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	clone, app, command := filepath.Join(root, "clone"), filepath.Join(root, "app"), filepath.Join(root, "yonder")
	run(".", git, "clone", "--quiet", ".", clone)
	run(clone, "go", "install", "./cmd/yonder")

	if err := os.CopyFS(app, os.DirFS("examples/hello")); err != nil {
		t.Fatal(err)
	}
	run(app, "go", "mod", "init", "app")
	run(app, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+clone)
	run(app, "go", "mod", "tidy")
	if out := run(app, command, "run", "-n", "3", "."); !strings.Contains(out, "rank 2") {
		t.Errorf("the program printed:\n%s", out)
	}
	for used := range strings.FieldsSeq(run(app, "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".")) {
		if !slices.Contains([]string{"app", module, "golang.org/x/sys"}, used) {
			t.Errorf("importing the library pulls in %s", used)
		}
	}

	commit := run(clone, git, "rev-parse", "HEAD")
	run(clone, git, "branch", "--force", "tested")
	env = append(env, "GOPRIVATE="+module, "GIT_CONFIG_COUNT=1", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_KEY_0=url.file://"+clone+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	run(root, "go", "install", module+"/cmd/yonder@"+commit)
	if out := run(root, command, "--version"); !strings.Contains(out, commit[:12]) {
		t.Errorf("the command installed from commit %s says %q", commit, out)
	}
}
