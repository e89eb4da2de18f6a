// Package am has the typed API's uses of the engine's active messages: mailboxes and services.
package am

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
	"github.com/yonder-hpc/yonder/internal/value"
)

// A Group is what a group keeps for its mailboxes and services.
type Group struct {
	// Undrained, if set, counts the groups in which this rank has pushed and not drained.
	Undrained *atomic.Int32

	team   *collective.Team
	office *office // nil until needed
	// Members make these in one order, and so name them alike.
	offices, services uint64
}

// NewGroup returns the state for a team's group. A group should have one.
func NewGroup(t *collective.Team) *Group { return &Group{team: t} }

// agree checks that every member has a function, and the same types, which can travel.
func (g *Group) agree(ctx context.Context, purpose engine.Purpose, call string, hasFunction bool, types ...*value.Type) error {
	var p collective.Proposal
	names := make([]string, len(types))
	for i, t := range types {
		if p.Hash, names[i] = uint64(engine.ID(p.Hash).With(t.Hash)), t.Name; t.Err != nil {
			p.Err = t.Err
		}
	}
	if !hasFunction {
		p.Err = fault.New(fault.ErrInvalid, "the function is nil")
	}
	p.Describe = func() string { return fmt.Sprintf("%s[%s]", call, strings.Join(names, ", ")) }
	_, err := g.team.Agree(ctx, purpose, p)
	return err
}

// maxErrorText bounds what travels of a program's error.
const maxErrorText = 16 << 10

func errorText(err error) []byte {
	text := err.Error()
	return []byte(text[:min(len(text), maxErrorText)])
}

// aborted is the error of a program's function that did not return. It is called, from a deferred function, with the result
// of recover.
func aborted(cause any) error {
	stack := make([]uintptr, 32)
	stack = stack[:runtime.Callers(3, stack)]
	for len(stack) > 0 && strings.HasPrefix(runtime.FuncForPC(stack[0]-1).Name(), "runtime.") {
		stack = stack[1:]
	}
	text := "runtime.Goexit"
	if cause != nil {
		text = fmt.Sprintf("panic: %v", cause)
	}
	if where := stuck.UserCaller(stack); where != "" {
		text += ", at " + where
	}
	return fault.New(fault.ErrRemote, "%s", text)
}

// keptBuffer is the largest buffer that is kept for the next value to be encoded or received.
const keptBuffer = 1 << 20

func keep(b []byte) []byte {
	if cap(b) > keptBuffer {
		return nil
	}
	return b[:0]
}
