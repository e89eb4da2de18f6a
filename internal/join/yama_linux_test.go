package join

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheLauncherIsFoundBehindWrappers(t *testing.T) {
	if os.Getenv("YONDER_TEST_WRAPPED") != "" {
		t.Log("launcher", launcherProcess(), "found")
		return
	}
	for rank, want := range map[string]int{"PMI_RANK=3": os.Getpid(), "PMIX_RANK=0": os.Getpid(), "NO_RANK=1": 0} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `sh -c '"$@"; :' - "$@"; :`, "-", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = []string{"YONDER_TEST_WRAPPED=1", rank}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), fmt.Sprint("launcher ", want, " found")) {
			t.Errorf("with %s, want %d: %v\n%s", rank, want, err, out)
		}
	}
}
