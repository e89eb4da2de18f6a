package memory

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

func TestLargeBlocksAskForHugePages(t *testing.T) {
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip("this kernel has no transparent huge pages")
	}
	owner, importer := ownerAndImporter(t)
	b, err := owner.Alloc(2*hugePage, false)
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Free(b)
	for _, mapped := range [][]byte{b.Bytes, importer.Map(0, b.Place, len(b.Bytes))} {
		maps, _ := os.ReadFile("/proc/self/smaps")
		flags := regexp.MustCompile(fmt.Sprintf(`(?ms)^%x-.*?^VmFlags:(.*?)$`, layout.Address(mapped))).FindSubmatch(maps)
		if len(flags) < 2 || !strings.Contains(string(flags[1]), " hg") {
			t.Errorf("the mapping is %q", flags)
		}
	}
}
