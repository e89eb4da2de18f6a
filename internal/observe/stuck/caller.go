package stuck

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

// UserCaller returns the innermost place in a stack that is not the library's own.
func UserCaller(stack []uintptr) string {
	module, _, _ := strings.Cut(reflect.TypeFor[Wait]().PkgPath(), "/internal/")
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
