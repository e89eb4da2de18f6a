//go:build linux && cgo

package main

import (
	"os"

	"github.com/yonder-hpc/yonder/internal/join"
)

// printed is where gaspi_printf's texts go: to standard output, and through gaspi_run to gaspi_logger.
type printed struct{ job *join.Job }

func (p printed) Write(text []byte) (int, error) {
	p.job.Log(text)
	return os.Stdout.Write(text)
}
