package ofi

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// TestABI has the compiler compare every value and member in abi.h with libfabric's own headers.
func TestABI(t *testing.T) {
	compiler := testenv.Program(t, "cc")
	compile := func(source string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), compiler, "-fsyntax-only", "-I.", "-xc", "-")
		cmd.Stdin = strings.NewReader(source)
		return cmd.CombinedOutput()
	}
	var source strings.Builder
	for _, header := range []string{"fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma"} {
		fmt.Fprintf(&source, "#include <rdma/%s.h>\n", header)
	}
	if _, err := compile(source.String()); err != nil {
		testenv.Missing(t, "libfabric's headers are not installed")
	}
	abi, err := os.ReadFile("abi.h")
	if err != nil {
		t.Fatal(err)
	}
	source.WriteString("#include \"abi.h\"\n")
	checks := 0
	equal := func(format, name, member string) {
		ours, theirs := fmt.Sprintf(format, "abi_"+name, member), fmt.Sprintf(format, name, member)
		fmt.Fprintf(&source, "_Static_assert(%s == %s, %q);\n", ours, theirs, theirs)
		checks++
	}
	for _, m := range regexp.MustCompile(`#define ABI_(\w+)`).FindAllSubmatch(abi, -1) {
		fmt.Fprintf(&source, "_Static_assert(ABI_%[1]s == FI_%[1]s, \"%[1]s\");\n", m[1])
	}
	// The library reads or writes all of these, in memory of ours.
	for _, name := range []string{"fi_av_attr", "fi_cq_attr", "fi_cq_msg_entry", "fi_rma_iov", "fi_msg_rma"} {
		equal("sizeof(struct %s%s)", name, "")
	}
	function, member := regexp.MustCompile(`\(\*(\w+)\)\([^)]*\)`), regexp.MustCompile(`(\w+)[,;]`)
	for _, m := range regexp.MustCompile(`struct abi_(\w+) \{([^}]*)\}`).FindAllStringSubmatch(string(abi), -1) {
		for _, field := range member.FindAllStringSubmatch(function.ReplaceAllString(m[2], "$1"), -1) {
			equal("offsetof(struct %s, %s)", m[1], field[1])
			equal("sizeof(((struct %s *)0)->%s)", m[1], field[1])
		}
	}
	if output, err := compile(source.String()); err != nil || checks < 200 {
		t.Fatalf("%d checks: %v\n%s", checks, err, output)
	}
}
