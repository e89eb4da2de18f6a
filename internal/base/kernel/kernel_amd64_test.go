package kernel

import "testing"

func TestReducersMatchModelWithoutWideVectors(t *testing.T) {
	if !hasWideVectors {
		t.Skip("the other tests have run without AVX-512")
	}
	hasWideVectors = false
	defer func() { hasWideVectors = true }()
	TestReducersMatchModel(t)
}

func TestALoneNaNIsMendedWhereverItLies(t *testing.T) {
	const n = 200
	for i := range n {
		sums := make([]uint64, n)
		sums[i] = 0x7ff8000000000123
		if ReducerFor(Float64, Sum)(Bytes(sums), Bytes(sums), make([]byte, 8*n)); sums[i] != 1<<64-1 {
			t.Fatalf("the NaN at %d came out as %#x", i, sums[i])
		}
	}
}
