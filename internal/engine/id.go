package engine

// An ID names a lane, group or window alike on every rank. It is a hash of how the thing came to be, so that
// making one needs no agreement.
type ID uint64

// NameID starts a family of ids.
func NameID(name string) ID {
	id := ID(len(name))
	for _, c := range []byte(name) {
		id = id.With(uint64(c))
	}
	return id
}

// With derives an id from id and a number.
func (id ID) With(n uint64) ID {
	return ID(scramble(scramble(uint64(id)+0x9e3779b97f4a7c15) ^ n))
}

// WithRanks derives an id from id and a list of ranks.
func (id ID) WithRanks(ranks []int) ID {
	for _, r := range ranks {
		id = id.With(uint64(r))
	}
	return id
}

// scramble is a bijection in which every bit of x reaches every bit of the result.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
