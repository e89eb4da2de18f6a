//go:build !linux

package launch

import (
	"os"
	"syscall"
)

// Without Linux's means, nothing is bound, and a rank notices the launcher's death only once it has joined a job.

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func armLifeline(*os.File, int) error { return nil }

func allowedCores() [][]int { return nil }

func withAffinity(_ []int, start func() error) error { return start() }

func reserveDescriptors(int) {}
