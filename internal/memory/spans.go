package memory

import (
	"cmp"
	"slices"
)

type span struct{ start, size int }

func (s span) end() int { return s.start + s.size }

// spans is a set of ranges, in order and with no two touching.
type spans []span

// add returns the whole range that s has become part of.
func (set *spans) add(s span) span {
	list := *set
	i, _ := slices.BinarySearchFunc(list, s.start, func(other span, start int) int { return cmp.Compare(other.start, start) })
	from, to := i, i
	if i < len(list) && list[i].start == s.end() {
		s.size, to = s.size+list[i].size, i+1
	}
	if i > 0 && list[i-1].end() == s.start {
		s, from = span{list[i-1].start, list[i-1].size + s.size}, i-1
	}
	*set = slices.Replace(list, from, to, s)
	return s
}

// take removes size bytes from the first range that has them.
func (set *spans) take(size int) (start int, ok bool) {
	list := *set
	i := slices.IndexFunc(list, func(s span) bool { return s.size >= size })
	if i < 0 {
		return 0, false
	}
	start = list[i].start
	if list[i] = (span{start + size, list[i].size - size}); list[i].size == 0 {
		*set = slices.Delete(list, i, i+1)
	}
	return start, true
}
