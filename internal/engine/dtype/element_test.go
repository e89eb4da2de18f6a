package dtype

import (
	"reflect"
	"testing"
)

func TestTypesMatchByLayout(t *testing.T) {
	type celsius float64
	type inner struct {
		A int64
		B int8
	}
	// Types on one line have one layout, and those on different lines do not.
	lines := []struct {
		name  string
		types []reflect.Type
	}{
		{"float64", []reflect.Type{reflect.TypeFor[float64](), reflect.TypeFor[celsius](), reflect.TypeFor[struct{ V [1]celsius }]()}},
		{"int64", []reflect.Type{reflect.TypeFor[int](), reflect.TypeFor[int64]()}},
		{"bool", []reflect.Type{reflect.TypeFor[bool]()}},
		{"complex128", []reflect.Type{reflect.TypeFor[complex128]()}},
		{"[2]float64", []reflect.Type{reflect.TypeFor[[2]float64](), reflect.TypeFor[struct{ X, Y float64 }]()}},
		{"struct{float64; int64}", []reflect.Type{reflect.TypeFor[struct {
			A float64
			B int
		}]()}},
		{"struct{int64; float64}", []reflect.Type{reflect.TypeFor[struct {
			B int
			A float64
		}]()}},
		{"struct{int64; int8; int8}", []reflect.Type{reflect.TypeFor[struct {
			A    int64
			B, C int8
		}]()}},
		{"", []reflect.Type{reflect.TypeFor[struct {
			In inner
			C  int8
		}]()}},
		{"", []reflect.Type{reflect.TypeFor[[4]inner](), reflect.TypeFor[[2][2]inner]()}},
		{"", []reflect.Type{reflect.TypeFor[[5]inner]()}},
	}
	seen := map[Element]bool{}
	for _, line := range lines {
		e := Of(line.types[0])
		if seen[e] || e>>Bits != 0 || line.name != "" && e.String() != line.name {
			t.Errorf("%v is %v (%#x), which is taken, too wide or not %q", line.types[0], e, uint32(e), line.name)
		}
		seen[e] = true
		for _, other := range line.types {
			if Of(other) != e {
				t.Errorf("%v is %v, but %v is %v", line.types[0], e, other, Of(other))
			}
		}
	}
}
