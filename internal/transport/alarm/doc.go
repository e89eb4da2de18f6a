// Package alarm wakes a sleeping port when a descriptor is ready. While it is off, that descriptor's traffic wakes no
// thread, as it would in Go's netpoller.
package alarm
