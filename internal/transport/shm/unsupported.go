//go:build !linux

package shm

import (
	"errors"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// Transport cannot be made here.
type Transport struct{ transport.Transport }

var errUnsupported = fmt.Errorf("shared memory between ranks needs Linux: %w", errors.ErrUnsupported)

// Listen fails.
func Listen(Config) (*Transport, error) { return nil, errUnsupported }

// Card is never called.
func (*Transport) Card() []byte { return nil }

// Start is never called.
func (*Transport) Start([][]byte, []byte) error { return errUnsupported }

// Memory is never called.
func (*Transport) Memory() (memory.Source, error) { return nil, errUnsupported }
