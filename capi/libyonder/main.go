//go:build linux && cgo

// Libyonder is built as libyonder.so, the Go side of the C libraries. A process can hold only one Go runtime, so all
// the APIs share it, and one job.
package main

func main() {}
