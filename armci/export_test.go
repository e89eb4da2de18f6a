package armci

import "github.com/yonder-hpc/yonder/internal/armcicore"

// Core lets tests reach what the C library uses.
func (rt *Runtime) Core() *armcicore.Runtime { return rt.core() }
