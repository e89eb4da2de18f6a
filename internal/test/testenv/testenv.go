// Package testenv lets a test ask for what the machine may lack. The test is skipped with the reason, except in CI,
// where a skip would hide a missing install step.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Missing ends a test that cannot run here.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must run this test, but %s", reason)
	}
	t.Skip(reason)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not installed", name)
	}
	return path
}

// Root is for tests that make namespaces or mounts.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "it needs root")
	}
}

// Unshare returns the words that start a command in a new namespace of a kind such as "mount", once the shell command
// setup has run there.
func Unshare(t testing.TB, kind, setup string) []string {
	t.Helper()
	Root(t)
	return []string{Program(t, "unshare"), "--" + kind, "sh", "-c", setup + ` && exec "$@"`, "sh"}
}

// OnlyLoopback is Unshare for programs that pick their interfaces by themselves.
func OnlyLoopback(t testing.TB) []string {
	t.Helper()
	Program(t, "ip")
	return Unshare(t, "net", "ip link set lo up")
}
