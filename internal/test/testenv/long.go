package testenv

import (
	"os"
	"testing"
)

// Thorough reports whether to take the time for long runs, as CI does but for its -short passes.
func Thorough() bool { return os.Getenv("CI") == "true" && !testing.Short() }

// Long skips a test that takes too long for every run.
func Long(t testing.TB) {
	t.Helper()
	if !Thorough() {
		t.Skip("a long run: set CI=true")
	}
}

// Scale returns how many rounds, seeds or ranks a test should take.
func Scale(quick, thorough int) int {
	if Thorough() {
		return thorough
	}
	return quick
}
