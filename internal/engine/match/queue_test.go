package match

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type item struct{ entry Entry[item] }

// The model is a slice, searched from the front.
func TestQueueFindsTheOldest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		receives := rapid.Bool().Draw(t, "receives")
		key := func(wild bool) Key {
			least := 0
			if wild {
				least = -1
			}
			return Key{rapid.IntRange(least, 3).Draw(t, "source"), uint64(rapid.IntRange(least, 9).Draw(t, "tag"))}
		}
		var q Queue[item]
		var model, removed []*item
		remove := func(it *item) {
			q.Remove(&it.entry)
			model, removed = slices.DeleteFunc(model, func(other *item) bool { return other == it }), append(removed, it)
		}
		for range 400 {
			switch action := rapid.IntRange(0, 19).Draw(t, "action"); {
			case action < 11:
				it := new(item)
				if len(removed) > 0 { // entries are pooled, so stale references must not revive
					it, removed = removed[0], removed[1:]
				}
				it.entry.Init(it)
				it.entry.Key = key(receives)
				q.Push(&it.entry)
				model = append(model, it)
			case action < 18:
				k, find := key(!receives), q.FindMessage
				if receives {
					find = q.FindReceive
				}
				var want *item
				if i := slices.IndexFunc(model, func(it *item) bool { return it.entry.Key.meets(k) }); i >= 0 {
					want = model[i]
				}
				if got := find(k); got != want {
					t.Fatalf("for %v among %d, found %v, want %v", k, len(model), got, want)
				}
				if want != nil {
					remove(want)
				}
			case action == 18 && len(model) > 0:
				remove(rapid.SampledFrom(model).Draw(t, "cancelled"))
			case len(removed) > 0:
				it := removed[len(removed)-1]
				removed, model = removed[:len(removed)-1], append(model, it)
				q.Restore(&it.entry)
				slices.SortFunc(model, func(a, b *item) int { return int(a.entry.age) - int(b.entry.age) })
			}
		}
		if got := slices.Collect(q.All); q.Len() != len(model) || !slices.Equal(got, model) {
			t.Fatalf("the queue holds %d of %d, or in another order", len(got), len(model))
		}
	})
}
