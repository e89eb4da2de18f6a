package main

import (
	"context"
	"hash/crc32"
	"sync"

	"github.com/yonder-hpc/yonder"
)

// A table maps strings to values. Each entry lies on the rank that its key's hash picks, and any goroutine may use it.
type table[V any] struct {
	service *yonder.Service[request[V], reply[V]]
	ranks   uint32

	mu      sync.Mutex // calls may be served several at once
	entries map[string]V
}

type request[V any] struct {
	Verb  verb
	Key   string
	Value V
}

type verb uint8

const (
	get verb = iota
	put
	claim // put, unless the key has a value
	remove
)

// A reply is what the key held before the request.
type reply[V any] struct {
	Value V
	Found bool
}

// newTable is collective.
func newTable[V any](ctx context.Context, g *yonder.Group) (t *table[V], err error) {
	t = &table[V]{ranks: uint32(g.Size()), entries: map[string]V{}}
	t.service, err = yonder.NewService(ctx, g, t.serve)
	return t, err
}

func (t *table[V]) serve(_ context.Context, _ int, r request[V]) (reply[V], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old, found := t.entries[r.Key]
	if r.Verb == put || r.Verb == claim && !found {
		t.entries[r.Key] = r.Value
	} else if r.Verb == remove {
		delete(t.entries, r.Key)
	}
	return reply[V]{old, found}, nil
}

// do takes effect atomically, and returns what the key held.
func (t *table[V]) do(ctx context.Context, v verb, key string, value V) (old V, found bool, err error) {
	owner := crc32.ChecksumIEEE([]byte(key)) % t.ranks // not maphash, whose seed differs between processes
	r, err := t.service.Call(ctx, int(owner), request[V]{v, key, value})
	return r.Value, r.Found, err
}

// free never waits. This rank's entries are served until every rank has freed the table.
func (t *table[V]) free() { t.service.Free() }
