package memory

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/cgroup"
)

type onePeer struct{ file *File }

func (onePeer) Reach(context.Context, []int) {}
func (p onePeer) File(int) *File             { return p.file }

func ownerAndImporter(t *testing.T) (owner, importer *Arena) {
	t.Helper()
	var files [2]*File
	for i := range files {
		var err error
		if files[i], err = NewFile("test", 0); err != nil {
			t.Fatal(err)
		}
	}
	owner, importer = NewArena(files[0], 0, nil), NewArena(files[1], 0, onePeer{files[0]})
	t.Cleanup(func() { _, _ = owner.Close(), importer.Close() })
	return owner, importer
}

func TestBlocksAreZeroedApartAndShared(t *testing.T) {
	owner, importer := ownerAndImporter(t)
	random := rand.New(rand.NewPCG(1, 2))
	var live [200]Block
	free := func(i int) {
		if b := live[i]; b.Bytes != nil {
			if bytes.Count(b.Bytes, []byte{byte(i + 1)}) != len(b.Bytes) {
				t.Fatalf("block %d was overwritten, or does not show its importer's writes", i)
			}
			importer.Unmap(0, b.Place)
			owner.Free(b)
		}
	}
	for range 1500 {
		i, size := random.IntN(len(live)), 1+random.IntN(1<<random.IntN(21))
		free(i)
		b, err := owner.Alloc(size, random.IntN(20) == 0)
		if err != nil || len(b.Bytes) != size || bytes.Count(b.Bytes, []byte{0}) != size {
			t.Fatalf("a block of %d bytes has %d, or is not zeroed: %v", size, len(b.Bytes), err)
		}
		live[i] = b
		copy(importer.Map(0, b.Place, size), bytes.Repeat([]byte{byte(i + 1)}, size))
	}
	for i := range live {
		free(i)
	}
	var st unix.Stat_t
	if err := unix.Fstat(owner.file.fd, &st); err != nil || st.Blocks > 0 || len(importer.imports) != 0 {
		t.Errorf("with every block freed, %d bytes and %d mappings are left: %v", st.Blocks*512, len(importer.imports), err)
	}
}

func TestAPlaceOutsideTheFileIsNotMapped(t *testing.T) {
	owner, importer := ownerAndImporter(t)
	b, err := owner.Alloc(100, false)
	if err != nil {
		t.Fatal(err)
	}
	p := b.Place
	for _, wrong := range []Place{
		{p.Extent, p.ExtentSize, p.ExtentSize - 64}, {p.Extent, p.ExtentSize, 1}, {p.Extent, p.ExtentSize, 1 << 63},
		{p.Extent, 2 * p.ExtentSize, 0}, {1 << 40, p.ExtentSize, 0},
	} {
		if importer.Map(0, wrong, 100) != nil {
			t.Errorf("%+v was mapped", wrong)
		}
	}
}

func TestAnExtentThatEndsWithinAPageIsNotMapped(t *testing.T) {
	owner, importer := ownerAndImporter(t)
	const size = 100001
	b, err := owner.Alloc(size, true)
	if err != nil {
		t.Fatal(err)
	}
	if b.Place.ExtentSize = size; importer.Map(0, b.Place, size) != nil {
		t.Error("it was mapped")
	}
}

func mustAlloc(t *testing.T, a *Arena, size int, alone bool) Block {
	t.Helper()
	b, err := a.Alloc(size, alone)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// status returns a size in /proc/self/status.
func status(key string) int {
	kib, _ := cgroup.Field(os.DirFS("/"), "proc/self/status", key)
	return kib << 10
}

func TestAFreedBlockNeverShowsAnother(t *testing.T) {
	shared, _ := ownerAndImporter(t)
	for _, a := range []*Arena{shared, NewArena(nil, 0, nil)} {
		var stale [][]byte
		for i := range 120 {
			b := mustAlloc(t, a, []int{100, smallBlock, 3 * smallBlock}[i%3], false)
			b.Bytes[0] = 1
			for _, old := range stale {
				if old[0] = 2; b.Bytes[0] != 1 {
					t.Fatalf("block %d has the memory of an earlier one", i)
				}
			}
			stale = append(stale, b.Bytes)
			a.Free(b)
		}
	}
}

func TestRetiredAddressesCostNothing(t *testing.T) {
	a, _ := ownerAndImporter(t)
	mappings := func() int {
		list, _ := os.ReadFile("/proc/self/maps")
		return bytes.Count(list, []byte("\n"))
	}
	tables, before := status("VmPTE:"), mappings()
	for i := range 400 {
		a.Free(mustAlloc(t, a, smallBlock+1+i*1000, false))
	}
	if grown := status("VmPTE:") - tables; grown > 200<<10 || mappings() > before+20 {
		t.Errorf("page tables grew by %d bytes, and the mappings from %d to %d", grown, before, mappings())
	}
}

func TestABlockOutlastsClose(t *testing.T) {
	a, _ := ownerAndImporter(t)
	b := mustAlloc(t, a, 100, false)
	if b.Bytes[0] = 42; a.Close() != nil || b.Bytes[0] != 42 {
		t.Error("Close took it away")
	}
	if a.Free(b); b.Bytes[0] != 0 {
		t.Error("Free did not give it back")
	}
}

func TestTheLimitOnFiles(t *testing.T) {
	const limit = 8 << 20
	var old unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &old); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: old.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_FSIZE, &old) }()
	owner, importer := ownerAndImporter(t)
	for i := range 100 {
		b := mustAlloc(t, owner, []int{100000, 1 << 20}[i%2], false)
		mapped := importer.Map(0, b.Place, len(b.Bytes))
		if len(mapped) == 0 || mapped[0] != 0 {
			t.Fatalf("block %d is not shared, or not zeroed", i)
		}
		mapped[0] = 1
		importer.Unmap(0, b.Place)
		owner.Free(b)
	}
	if b := mustAlloc(t, owner, 2*limit, false); b.Place != (Place{}) {
		t.Error("a block beyond the limit is not private")
	}
	if _, err := NewFile("test", 2*limit); !errors.Is(err, unix.EFBIG) {
		t.Errorf("a file beyond the limit gave %v", err)
	}
}

func TestBlocksCountAsUsedOnAnOldKernel(t *testing.T) {
	populateAdvice = -1
	defer func() { populateAdvice = unix.MADV_POPULATE_WRITE }()
	a, _ := ownerAndImporter(t)
	const size = 4 << 20
	defer a.Free(mustAlloc(t, a, size, false))
	var st unix.Stat_t
	if err := unix.Fstat(a.file.fd, &st); err != nil || st.Blocks*512 < size {
		t.Errorf("%d bytes of %d are in use: %v", st.Blocks*512, size, err)
	}
}

func TestAnImporterMapsLittleAhead(t *testing.T) {
	owner, importer := ownerAndImporter(t)
	var blocks []Block
	for range 4 {
		b := mustAlloc(t, owner, prefaultLimit/2, false)
		blocks = append(blocks, b)
		t.Cleanup(func() { owner.Free(b) })
	}
	before := status("RssShmem:")
	for _, b := range blocks {
		importer.Map(0, b.Place, len(b.Bytes))
	}
	if grown := status("RssShmem:") - before; grown > prefaultLimit+4<<20 {
		t.Errorf("the resident size grew by %s", Size(grown))
	}
}

func TestNoStoreGetsThroughASeveredMapping(t *testing.T) {
	owner, importer := ownerAndImporter(t)
	b := mustAlloc(t, owner, 100, false)
	mapped := importer.Map(0, b.Place, 100)
	mapped[0] = 1
	importer.Sever()
	if mapped[0] = 2; b.Bytes[0] != 1 {
		t.Errorf("the owner sees %d", b.Bytes[0])
	}
}
