//go:build cgo && linux

package ofi

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// A library is libfabric. A process has one, which is never unloaded.
type library struct {
	c           *C.library
	cacheIsSafe bool
	offers      []*offer // in the library's order of preference
}

// An offer is a provider on one device or address, with what it asks of its user.
type offer struct {
	library                  *library
	info                     *C.struct_abi_fi_info
	provider, fabric, domain string
	ip                       netip.Addr // invalid unless its addresses are IP's

	injectSize, maxTransfer int
	keyMask                 uint64
	registersLocal          bool // local buffers must be registered too
	sleepless               bool // its wait descriptor, if it has one, is not to be trusted
	virtualAddresses        bool // RDMA names memory by its address, not by its offset
}

// defaults are for variables that the user has not set. Only C sees them.
var defaults = [][2]string{
	{"IPATH_NO_BACKTRACE", "1"}, // or a library that Debian's build loads takes SIGSEGV
	// Go frees memory behind libc's back, so a cache of registrations would go stale.
	{"FI_MR_CACHE_MONITOR", "disabled"},
	{"FI_MR_CACHE_MAX_COUNT", "0"},
	{"FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000"}, // or each connection takes 10 ms to accept
	// Without a shared receive queue, version 1.17 crashes if a message arrives on a connection as that closes.
	{"FI_OFI_RXM_USE_SRX", "1"},
	{"FI_OFI_RXM_MSG_RX_SIZE", "512"}, // or each endpoint clears 70 MB
}

var load = sync.OnceValues(func() (*library, error) {
	path := C.CString(settings.Libfabric.Text())
	defer C.free(unsafe.Pointer(path))
	// libfabric reads its variables once. If an MPI library has started it, the defaults come too late.
	loadedBefore, safeBefore := bool(C.ofi_loaded(path)), cacheIsSafe(getenv)
	for _, d := range defaults {
		name, value := C.CString(d[0]), C.CString(d[1])
		C.setenv(name, value, 0)
		C.free(unsafe.Pointer(name))
		C.free(unsafe.Pointer(value))
	}
	l := &library{c: allocate[C.library](1), cacheIsSafe: safeBefore || !loadedBefore && cacheIsSafe(getenv)}
	if problem := C.ofi_load(l.c, path); problem != nil {
		defer C.free(unsafe.Pointer(problem))
		return nil, fmt.Errorf("ofi: cannot load libfabric (install it, or set YONDER_LIBFABRIC to its path): %s", C.GoString(problem))
	}
	for info := l.c.offers; info != nil; info = info.next {
		l.offers = append(l.offers, l.describe(info))
	}
	return l, nil
})

// getenv sees what C has set too.
func getenv(name string) string {
	c := C.CString(name)
	defer C.free(unsafe.Pointer(c))
	return C.GoString(C.getenv(c))
}

// allocate returns zeroed C memory.
func allocate[T any](n int) *T {
	var t T
	size := uintptr(n) * unsafe.Sizeof(t)
	p := C.malloc(C.size_t(size)) // cgo's never returns nil
	clear(unsafe.Slice((*byte)(p), size))
	return (*T)(p)
}

// maxPiece bounds one RDMA operation, so that a long transfer shows progress.
const maxPiece = 64 << 20

func (l *library) describe(info *C.struct_abi_fi_info) *offer {
	domain := info.domain_attr
	o := &offer{
		library: l, info: info, provider: C.GoString(info.fabric_attr.prov_name), domain: C.GoString(domain.name),
		injectSize: int(min(info.tx_attr.inject_size, bufferSize)), maxTransfer: int(min(info.ep_attr.max_msg_size, maxPiece)),
		keyMask:          1<<(8*min(domain.mr_key_size, 8)) - 1,
		registersLocal:   domain.mr_mode&C.ABI_MR_LOCAL != 0,
		virtualAddresses: domain.mr_mode&C.ABI_MR_VIRT_ADDR != 0,
	}
	o.fabric, o.sleepless = C.GoString(info.fabric_attr.name), o.isPSM()
	if o.core() == "efa" { // It has no wait descriptor while its own shared memory is on. The device reaches this machine too.
		info.caps &^= C.ABI_LOCAL_COMM
	}
	if info.addr_format >= C.ABI_SOCKADDR && info.addr_format <= C.ABI_SOCKADDR_IN6 && info.src_addr != nil {
		switch (*syscall.RawSockaddr)(info.src_addr).Family {
		case syscall.AF_INET:
			o.ip = netip.AddrFrom4((*syscall.RawSockaddrInet4)(info.src_addr).Addr)
		case syscall.AF_INET6:
			o.ip = netip.AddrFrom16((*syscall.RawSockaddrInet6)(info.src_addr).Addr)
		}
	}
	return o
}

func (l *library) release() uint32 { return uint32(l.c.release) }

// failure explains a status, negated or not.
func (l *library) failure(call string, status C.int) error {
	code := max(status, -status)
	if code < 256 { // the numbers that libfabric shares with the system
		return fmt.Errorf("%s: %w", call, syscall.Errno(code))
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.ofi_error(l.c, code)))
}

// Providers loads libfabric, and lists the providers that have what this package needs.
func Providers() (version string, names []string, err error) {
	l, err := load()
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("%d.%d", l.release()>>16, l.release()&0xffff), providerNames(l.offers), nil
}

func providerNames(offers []*offer) (names []string) {
	for _, o := range offers {
		if !slices.Contains(names, o.provider) {
			names = append(names, o.provider)
		}
	}
	return names
}
