//go:build !cgo

package launch

import (
	"os/signal"
	"sync"
)

// inheritedSignals knows only what Go's runtime has left alone: an ignored SIGHUP or SIGINT.
var inheritedSignals = sync.OnceValue(func() (i inheritance) {
	for _, s := range relayed {
		if signal.Ignored(s) {
			i.Ignored |= 1 << s
		}
	}
	return i
})
