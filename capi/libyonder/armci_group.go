//go:build linux

package main

// #include "armci_shared.h"
import "C"

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
)

// armciIDs numbers groups and sets of mutexes. It outlasts a runtime, so that no id is used twice.
var armciIDs atomic.Int64

func (s *armciState) group(id C.long) (*armcicore.Group, error) {
	if id == C.YONDER_ARMCI_WORLD {
		return s.rt.World(), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[id]; g != nil {
		return g, nil
	}
	return nil, armcicore.Invalid("the group has been freed, or was never created")
}

// armciGroupCall is armciCallTogether for a scope of a group.
func armciGroupCall(id C.long, scope C.int, f func(ctx context.Context, g *armcicore.Group) error) C.int {
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
		g, err := s.group(id)
		if err == nil {
			g, err = g.Scope(armcicore.Scope(scope))
		}
		if err != nil {
			return err
		}
		return f(ctx, g)
	})
}

// yonder_armci_group_create turns ranks, which are the parent's, into the job's.
//
//export yonder_armci_group_create
func yonder_armci_group_create(parent C.long, ranks *C.int, n C.int, id, rank *C.long) C.int {
	return armciCall(func(_ context.Context, s *armciState) error {
		listed := unsafe.Slice(ranks, n)
		members := make([]int, n)
		for i, member := range listed {
			members[i] = int(member)
		}
		g, err := s.group(parent)
		if err == nil {
			g, err = g.Create(members)
		}
		if err != nil {
			return err
		}
		for i, member := range g.Members() {
			listed[i] = C.int(member)
		}
		*id, *rank = C.YONDER_ARMCI_WORLD+C.long(armciIDs.Add(1)), C.long(g.Rank())
		s.mu.Lock()
		defer s.mu.Unlock()
		s.groups[*id] = g
		return nil
	})
}

// yonder_armci_group_split lists the parent's members of this one's color. ranks has room for the job's.
//
//export yonder_armci_group_split
func yonder_armci_group_split(parent C.long, color, key C.int, ranks, n *C.int) C.int {
	return armciGroupCall(parent, C.int(armcicore.ScopeAll), func(ctx context.Context, g *armcicore.Group) error {
		members, err := g.Split(ctx, int(color), int(key))
		for i, member := range members {
			unsafe.Slice(ranks, len(members))[i] = C.int(member)
		}
		*n = C.int(len(members))
		return err
	})
}

//export yonder_armci_group_free
func yonder_armci_group_free(id C.long) C.int {
	return armciCall(func(_ context.Context, s *armciState) error {
		g, err := s.group(id)
		g.Free()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.groups, id)
		return err
	})
}

//export yonder_armci_absolute_id
func yonder_armci_absolute_id(id C.long, rank *C.int) C.int {
	return armciGroupCall(id, C.int(armcicore.ScopeAll), func(_ context.Context, g *armcicore.Group) error {
		absolute := g.AbsoluteID(int(*rank))
		if absolute < 0 {
			return armcicore.Invalid("rank %d is not in a group of %d", *rank, len(g.Members()))
		}
		*rank = C.int(absolute)
		return nil
	})
}

//export yonder_armci_bintree
func yonder_armci_bintree(scope C.int, root, up, left, right *C.int) C.int {
	return armciGroupCall(C.YONDER_ARMCI_WORLD, scope, func(_ context.Context, g *armcicore.Group) error {
		first, parent, leftChild, rightChild := g.Bintree()
		*root, *up, *left, *right = C.int(first), C.int(parent), C.int(leftChild), C.int(rightChild)
		return nil
	})
}

//export yonder_armci_domain
func yonder_armci_domain(question, subject, local C.int, answer *C.int) C.int {
	return armciCall(func(_ context.Context, s *armciState) error {
		switch d := s.rt.Domains(); question {
		case C.YONDER_ARMCI_DOMAIN_COUNT:
			*answer = C.int(d.Count())
		case C.YONDER_ARMCI_DOMAIN_OF_RANK:
			*answer = C.int(d.ID(int(subject)))
		case C.YONDER_ARMCI_DOMAIN_SIZE:
			*answer = C.int(d.Size(int(subject)))
		case C.YONDER_ARMCI_DOMAIN_MEMBER:
			*answer = C.int(d.Rank(int(subject), int(local)))
		}
		return nil
	})
}
