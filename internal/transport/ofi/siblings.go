//go:build cgo && linux

package ofi

import (
	"errors"
	"sync"
)

// Endpoints of the shm provider that are in one process write through each other's mappings, and crash if the other
// has closed. So one stays open until every endpoint that knows its name is done too. Like the provider's own list of
// endpoints, this one is the process's.
var siblings = struct {
	sync.Mutex
	byName map[string]*sibling // nil once closed
}{byName: map[string]*sibling{}}

type sibling struct {
	endpoint *endpoint
	users    int // itself, and those that know it
	known    []*sibling
}

func (e *endpoint) joinSiblings() {
	siblings.Lock()
	defer siblings.Unlock()
	e.sibling = &sibling{endpoint: e, users: 1}
	siblings.byName[string(e.name())] = e.sibling
}

// keepOpen keeps the named endpoint, if it is in this process, open for as long as s is in use. It reports false
// if that has closed already, which the provider does not notice.
func (s *sibling) keepOpen(name []byte) bool {
	siblings.Lock()
	defer siblings.Unlock()
	other, here := siblings.byName[string(name)]
	if other != nil {
		other.users++
		s.known = append(s.known, other)
	}
	return other != nil || !here
}

func (s *sibling) leave() (err error) {
	siblings.Lock()
	defer siblings.Unlock()
	for _, other := range append(s.known, s) {
		if other.users--; other.users == 0 {
			siblings.byName[string(other.endpoint.name())] = nil
			err = errors.Join(err, other.endpoint.destroy())
		}
	}
	return err
}
