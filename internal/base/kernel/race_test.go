//go:build race

package kernel

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// A race fails the process it is found in, so each one runs in a child.
func TestDetectorSeesIntoAssembly(t *testing.T) {
	const variable, n = "KERNEL_TEST_RACE", 256
	dst, left, right := make([]byte, n), make([]byte, n), make([]byte, n)
	reduce := func() { ReducerFor(Float64, Sum)(dst, left, right) }
	accumulate := func() { Accumulate(Float64, dst, right, Float64.One()) }
	cases := map[string]struct {
		kernel, user func()
		races        bool
	}{
		"reduce dst":     {reduce, func() { Copy(make([]byte, 1), dst[n-1:]) }, true},
		"reduce left":    {reduce, func() { left[n-1] = 1 }, true},
		"reduce right":   {reduce, func() { right[n-1] = 1 }, true},
		"accumulate dst": {accumulate, func() { Copy(make([]byte, 1), dst[n-1:]) }, true},
		"accumulate src": {accumulate, func() { right[n-1] = 1 }, true},
		"shared sources": {reduce, func() { Accumulate(Float64, make([]byte, n), right, Float64.One()) }, false},
	}
	if c, child := cases[os.Getenv(variable)]; child {
		var wg sync.WaitGroup
		wg.Go(c.kernel)
		c.user()
		wg.Wait()
		return
	}
	for name, c := range cases {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+name, "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		if strings.Contains(string(out), "DATA RACE") != c.races || (err != nil) != c.races {
			t.Errorf("%s: want a race: %t; got %v\n%s", name, c.races, err, out)
		}
	}
}
