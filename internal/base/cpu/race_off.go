//go:build !race

package cpu

// Race says that the race detector is built in.
const Race = false
