package survey

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/yonder-hpc/yonder/internal/transport/ofi"
)

// fabric loads libfabric, which opens no connection.
func fabric() Fact {
	version, providers, err := ofi.Providers()
	hardware := "no RDMA device, so auto uses tcp"
	if ofi.HardwarePresent() {
		hardware = "an RDMA device is active"
	}
	list := cmp.Or(strings.Join(providers, " "), "none")
	return Fact{"ofi", finding(fmt.Sprintf("libfabric %s, providers %s (%s)", version, list, hardware), err)}
}
