package memory

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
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
	if err := unix.Fstat(owner.file.fd, &st); err != nil || st.Blocks*512 > sharedExtent || len(importer.imports) != 0 {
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
