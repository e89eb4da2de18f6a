package gaspi

import (
	"fmt"
	"os"
)

// printLimit is where a text is cut off.
const printLimit = 1024

// Printf (gaspi_printf) prints up to 1 KiB, after the host's name, the rank and the local rank. It prints nothing if
// Config.Logger is off, and works before Init.
func (p *Proc) Printf(format string, args ...any) {
	if p.ConfigGet().Logger {
		p.print(p.label(format, args))
	}
}

// PrintfTo (gaspi_printf_to) is Printf, but has another rank do the printing, and returns when it has.
func (p *Proc) PrintfTo(rank int, format string, args ...any) error {
	return p.call("print", func(s *session) error {
		if err := s.checkRank(rank); err != nil || !s.config.Logger {
			return err
		}
		return s.deliver(operation{kind: printing, rank: rank}, orderPrint, p.label(format, args), Block)
	})
}

func (p *Proc) label(format string, args []any) []byte {
	host, _ := os.Hostname() // the text is worth printing without
	text := fmt.Appendf(fmt.Appendf(nil, "[%s:%d:%d] ", host, p.Rank(), p.LocalRank()), format, args...)
	return text[:min(len(text), printLimit)]
}

func (p *Proc) print(text []byte) {
	p.printing.Lock()
	defer p.printing.Unlock()
	_, _ = p.output.Write(text)
}

// PrintAffinityMask (gaspi_print_affinity_mask) prints, as Printf, the processors that the calling thread may run on.
func (p *Proc) PrintAffinityMask() error {
	processors, err := affinity()
	if err == nil {
		p.Printf("affinity: processors %v\n", processors)
	}
	return in("print affinity", err)
}
