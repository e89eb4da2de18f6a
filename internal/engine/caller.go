package engine

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

// userCaller returns the innermost place in a stack that is not the library's own.
func userCaller(stack []uintptr) string {
	module, _, _ := strings.Cut(reflect.TypeFor[Engine]().PkgPath(), "/internal/")
	for frames := runtime.CallersFrames(stack); ; {
		f, more := frames.Next()
		rest, ours := strings.CutPrefix(f.Function, module)
		if !ours || strings.HasPrefix(rest, "/examples/") || strings.HasSuffix(f.File, "_test.go") {
			if f.File == "" || strings.HasPrefix(f.Function, "runtime.") {
				return ""
			}
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
		if !more {
			return ""
		}
	}
}
