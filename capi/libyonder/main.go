//go:build linux && cgo

// Libyonder is built as libyonder.so, the Go side of the C libraries. A process can hold only one Go runtime, so all
// the APIs share it, and one job.
package main

// // cgo copies this to where it defines the exported functions, since this file has one. See guest.c.
// #define crosscall2 yonder_crosscall
// extern char **environ;
import "C"

import (
	"os"
	"strings"
	"unsafe"
)

func main() {}

// yonder_read_environment brings Go's copy of the variables, made when the library was loaded, up to date.
//
//export yonder_read_environment
func yonder_read_environment() {
	current := map[string]string{}
	for p := C.environ; p != nil && *p != nil; p = (**C.char)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(p))) {
		name, value, _ := strings.Cut(C.GoString(*p), "=")
		if _, twice := current[name]; !twice {
			current[name] = value
		}
	}
	// These write to C's variables too, but only what is there already. They fail for names that nothing looks for.
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if _, kept := current[name]; !kept {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range current {
		if old, set := os.LookupEnv(name); !set || old != value {
			_ = os.Setenv(name, value)
		}
	}
}
