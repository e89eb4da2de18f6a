package join

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"strings"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A card is what a rank tells all the others at start-up.
type card struct {
	problem   string // why this rank cannot join, so that the others say so and do not wait
	host      string // equal for ranks that can reach each other's local sockets
	machine   string // host, unless a test pretends otherwise
	transport string
	credit    string
	encrypt   string
	cores     string // a bit for each that the rank may run on
	quota     string // as cpuQuota gives it
	hardware  string // not empty if the machine has an RDMA device
	address   string
}

func (c *card) fields() []*string {
	return []*string{&c.problem, &c.host, &c.machine, &c.transport, &c.credit, &c.encrypt, &c.cores, &c.quota, &c.hardware, &c.address}
}

func (c *card) encode() []byte {
	var parts [][]byte
	for _, f := range c.fields() {
		parts = append(parts, []byte(*f))
	}
	return append(binary.AppendUvarint(nil, layout.Version), pmi.Pack(parts)...)
}

func (c *card) decode(b []byte) error {
	version, n := binary.Uvarint(b)
	if n <= 0 || version != layout.Version {
		return fmt.Errorf("it speaks version %d of the protocol, and this rank version %d", version, layout.Version)
	}
	parts, err := pmi.Unpack(b[n:])
	if err != nil || len(parts) != len(c.fields()) {
		return errors.New("its greeting is garbled")
	}
	for i, f := range c.fields() {
		*f = string(parts[i])
	}
	return nil
}

// crowded reports whether the ranks of some host outnumber the cores that they may run on.
func crowded(cards []card) bool {
	type host struct {
		ranks int
		cores []byte
	}
	hosts := map[string]host{}
	for _, c := range cards {
		h := hosts[c.host]
		h.ranks++
		h.cores = append(h.cores, make([]byte, max(len(c.cores)-len(h.cores), 0))...)
		for i := range len(c.cores) {
			h.cores[i] |= c.cores[i]
		}
		hosts[c.host] = h
	}
	for _, h := range hosts {
		cores := 0
		for _, b := range h.cores {
			cores += bits.OnesCount8(b)
		}
		if h.ranks > cores {
			return true
		}
	}
	return false
}

// countedCores stands for the allowed cores where only their number is known.
func countedCores() string {
	return strings.Repeat("\x01", runtime.NumCPU())
}
