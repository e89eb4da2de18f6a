package value

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

func trip[T any](t interface{ Fatalf(string, ...any) }, v T) (got T) {
	b, err := Append(TypeOf[T](), nil, &v)
	if err == nil {
		err = Decode(TypeOf[T](), b, &got)
	}
	if err != nil {
		t.Fatalf("%T: %v", v, err)
	}
	clear(b)
	return got
}

func arrives[T any](t *testing.T, v T) {
	t.Helper()
	if got := trip(t, v); !reflect.DeepEqual(got, v) {
		t.Errorf("%T: sent %+v, got %+v", v, v, got)
	}
}

func refused[T any](t *testing.T, v T, cause string) {
	t.Helper()
	b, err := Append(TypeOf[T](), []byte("kept"), &v)
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), cause) || string(b) != "kept" {
		t.Errorf("%T: got %q and %v, want an error about %q", v, b, err, cause)
	}
}

type (
	tree struct {
		Name     string
		Children []*tree
		ByName   map[string]tree
	}
	chain struct {
		Next, Also *chain
	}
	nest   []nest
	record struct {
		ID    int64
		Tags  []string
		Attrs map[string][]float32
		Maybe *int16
		Grid  [2][]byte
		Inner struct{ A, B uint8 }
		Deep  **string
		Sets  map[[2]int8]struct{}
	}
	secret struct{ text string }
	// dated would lose its note to the marshaller that it has from Time.
	dated struct {
		time.Time
		note string
	}
	signed struct {
		time.Time
		by string
	}
	holder struct {
		secret
		Name string
	}
)

func (s *secret) MarshalBinary() ([]byte, error) {
	if s.text == "refuse" {
		return nil, errors.New("not this one")
	}
	return []byte(strings.ToLower(s.text)), nil
}

func (s *secret) UnmarshalBinary(b []byte) error {
	s.text = unsafe.String(unsafe.SliceData(b), len(b))
	return nil
}

func (s signed) MarshalBinary() ([]byte, error)  { return []byte(s.by), nil }
func (s *signed) UnmarshalBinary(b []byte) error { s.by = string(b); return nil }

func TestValuesArriveEqual(t *testing.T) {
	type hidden struct{ a, b int16 }
	type event struct {
		time.Time
		Name string
	}
	moment := time.Date(2020, 2, 29, 1, 2, 3, 4, time.UTC)
	arrives(t, 7)
	arrives(t, struct{}{})
	arrives(t, hidden{1, 2})
	arrives(t, "\xff\x00 not UTF-8")
	arrives(t, []hidden{{1, 2}, {3, 4}})
	arrives(t, make([]struct{}, 1000))
	arrives(t, [][]int{nil, {}, {1}})
	arrives(t, []*int{nil, new(0), new(1)})
	arrives(t, map[struct{}]struct{}{{}: {}})
	arrives(t, map[complex128][]string{1i: {"", "x"}, 2: nil})
	arrives(t, nest{{}, {{}, nil}})
	arrives(t, tree{"root", []*tree{{Name: "a"}, nil}, map[string]tree{"b": {Children: []*tree{{Name: "c"}}}, "d": {Children: []*tree{{Name: "e"}}}}})
	arrives(t, []event{{moment, "leap"}})
	arrives(t, map[netip.Addr]*url.URL{netip.MustParseAddr("::1"): {Scheme: "file", Path: "/a"}})
	arrives(t, []secret{{"kept"}})
	arrives(t, signed{by: "me"})
}

func TestFloatsKeepTheirBits(t *testing.T) {
	type point struct {
		X    float64
		Name string
	}
	for _, bits := range []uint64{1 << 63, 0x7ff0000000000001} {
		x := math.Float64frombits(bits)
		got := trip(t, map[float64]point{x: {X: x}})
		for key, p := range got {
			if math.Float64bits(key) != bits || math.Float64bits(p.X) != bits {
				t.Errorf("%#x came as %v: %v", bits, key, p)
			}
		}
		if len(got) != 1 {
			t.Errorf("got %v", got)
		}
	}
}

func TestRandomRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if v := rapid.Make[record]().Draw(t, "v"); !reflect.DeepEqual(trip(t, v), v) {
			t.Fatalf("got %+v", trip(t, v))
		}
	})
}

func TestWhatCannotTravelIsRefused(t *testing.T) {
	refused(t, make(chan int), "chan int")
	refused(t, struct{ F func() }{}, "field F")
	refused(t, map[string]any(nil), "interface")
	refused(t, []unsafe.Pointer{}, "unsafe.Pointer")
	refused(t, struct{ s string }{}, "unexported field s")
	refused(t, big.NewInt(1), "big.Int")
	refused(t, dated{note: "lost"}, "unexported field note")
	refused(t, holder{Name: "lost"}, "unexported field secret")
	refused(t, secret{"refuse"}, "not this one")

	ring := &chain{}
	ring.Next = &chain{Next: &chain{Also: ring}}
	refused(t, *ring, "cycle")
	self := nest{nil}
	self[0] = self
	refused(t, self, "cycle")
	loop := map[string]tree{}
	loop["again"] = tree{ByName: loop}
	refused(t, loop, "cycle")
}

func TestKeysThatArriveAsOneAreAnError(t *testing.T) {
	v := map[secret]int{{"a"}: 1, {"A"}: 2}
	typ := TypeOf[map[secret]int]()
	b, _ := Append(typ, nil, &v)
	if err := Decode(typ, b, &v); err == nil || v != nil {
		t.Errorf("got %v and %v", v, err)
	}
}

func TestDepthAndSharingCostNoMoreThanTheNodes(t *testing.T) {
	const length = 200_000
	var head *chain
	for range length {
		head = &chain{head, head} // written out as a tree, it would never end
	}
	n := 0
	for c := trip(t, head); c != nil && c.Next == c.Also; c = c.Next {
		n++
	}
	if n != length {
		t.Errorf("%d links arrived, want %d", n, length)
	}
}

func TestWrongBytesAreAnError(t *testing.T) {
	v := tree{"root", []*tree{{Name: "a"}, {ByName: map[string]tree{"b": {}}}}, nil}
	typ := TypeOf[tree]()
	good, _ := Append(typ, nil, &v)
	huge := binary.AppendUvarint([]byte{0}, 1<<40+1)
	wrong := [][]byte{append(bytes.Clone(good), 0), huge, {0, 2, 0}, {0, 3, 0, 3, 0, 2, 0}}
	for n := range good {
		wrong = append(wrong, good[:n])
	}
	for _, b := range wrong {
		if err := Decode(typ, b, &v); !errors.Is(err, fault.ErrMismatch) || !reflect.DeepEqual(v, tree{}) {
			t.Errorf("%v gave %+v and %v", b, v, err)
		}
	}
}

func TestClaimsTogetherCannotExceedTheInput(t *testing.T) {
	const each = 20_000
	b := bytes.Repeat(binary.AppendUvarint(nil, 2*each+1), each+1)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := Decode(TypeOf[nest](), b, new(nest))
	runtime.ReadMemStats(&after)
	if made := after.TotalAlloc - before.TotalAlloc; err == nil || made > 100*uint64(len(b)) {
		t.Errorf("%d bytes made %d, and the error %v", len(b), made, err)
	}
}

func TestTypesMatchByLayout(t *testing.T) {
	type name string
	type links struct{ A, B *links }
	if TypeOf[[]name]().Hash != TypeOf[[]string]().Hash || TypeOf[links]().Hash != TypeOf[chain]().Hash {
		t.Error("names matter")
	}
	seen := map[uint64]string{}
	for _, typ := range []*Type{
		TypeOf[string](), TypeOf[[]byte](), TypeOf[[]int64](), TypeOf[[]float64](), TypeOf[*int64](), TypeOf[int64](),
		TypeOf[map[string]int](), TypeOf[map[int]string](), TypeOf[[2]string](), TypeOf[[3]string](), TypeOf[secret](),
		TypeOf[time.Time](), TypeOf[tree](), TypeOf[chain](), TypeOf[nest](), TypeOf[struct{}](),
	} {
		if other, ok := seen[typ.Hash]; ok {
			t.Errorf("%s matches %s", typ.Name, other)
		}
		seen[typ.Hash] = typ.Name
	}
}
