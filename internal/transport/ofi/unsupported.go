//go:build !cgo || !linux

package ofi

import (
	"errors"

	"github.com/yonder-hpc/yonder/internal/transport"
)

var errUnsupported = errors.New("ofi: libfabric needs Linux and a program built with cgo (CGO_ENABLED=1)")

// Transport cannot be made in this build.
type Transport struct{ transport.Transport }

// Listen always fails.
func Listen(Config) (*Transport, error) { return nil, errUnsupported }

// Card is never called.
func (*Transport) Card() []byte { return nil }

// Start is never called.
func (*Transport) Start([][]byte) error { return errUnsupported }

// Prove is never called.
func (*Transport) Prove([]int, func(error) error) error { return errUnsupported }

// Caveat is never called.
func (*Transport) Caveat() string { return "" }

// Route is never called.
func (*Transport) Route(int) transport.Route { return transport.Route{} }

// Providers always fails.
func Providers() (version string, names []string, err error) { return "", nil, errUnsupported }
