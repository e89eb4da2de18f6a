package api_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// These are the README's steps.
func TestUseFromOutsideTheCheckout(t *testing.T) {
	testenv.Long(t)
	const module = "github.com/yonder-hpc/yonder"
	git, root := testenv.Program(t, "git"), t.TempDir()
	if exec.Command(git, "rev-parse", "HEAD").Run() != nil {
		testenv.Missing(t, "this is not a git checkout")
	}
	env := append(os.Environ(), "GOBIN="+root, "GOWORK=off", "GOFLAGS=-trimpath "+os.Getenv("GOFLAGS"))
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
	// A copy, since a clone would pass on a broken working tree.
	const checkout = "../../.."
	for name := range strings.Lines(run(checkout, git, "ls-files", "--cached", "--others", "--exclude-standard")) {
		name = strings.TrimSpace(name)
		data, err := os.ReadFile(filepath.Join(checkout, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		copied := filepath.Join(clone, name)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(copied), 0o755), os.WriteFile(copied, data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	run(clone, git, "init", "--quiet")
	run(clone, git, "add", ".")
	run(clone, git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "test")
	run(clone, "go", "install", "./cmd/yonder")

	if err := os.CopyFS(app, os.DirFS(filepath.Join(clone, "examples", "hello"))); err != nil {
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
	env = append(env, "GOPRIVATE="+module, "GIT_CONFIG_COUNT=1", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_KEY_0=url.file://"+clone+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	run(root, "go", "install", module+"/cmd/yonder@"+commit)
	if out := run(root, command, "--version"); !strings.Contains(out, commit[:12]) {
		t.Errorf("the command installed from commit %s says %q", commit, out)
	}
}
