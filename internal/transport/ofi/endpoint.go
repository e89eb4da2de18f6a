//go:build cgo && linux

package ofi

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	bufferSize  = C.BUFFER_SIZE
	maxName     = C.NAME_SIZE
	slabBuffers = 32
)

// Kinds of access to registered memory.
const (
	localAccess = C.ABI_TRANSMIT | C.ABI_RECV | C.ABI_READ | C.ABI_WRITE
	readAccess  = C.ABI_REMOTE_READ
	writeAccess = C.ABI_REMOTE_WRITE
	// Read-only memory can be registered as a source, but not as a destination.
	sourceAccess = C.ABI_WRITE
)

// errBusy is FI_EAGAIN.
var errBusy = errors.New("the provider is busy")

// An endpoint has its own domain, queue and registrations, so it shares no lock, and closing it ends them all.
type endpoint struct {
	*offer
	c             *C.endpoint
	buffers, free []*buffer
	slabs         [][]byte
	registrations map[*registration]struct{}
}

// A buffer is registered memory, with the context of the one operation that may be using it.
type buffer struct {
	slot     *C.slot
	bytes    []byte // its capacity is bufferSize
	receives bool
	link     *link     // that it is being sent on
	transfer *transfer // that it is the context of
}

type registration struct {
	mr     *C.struct_abi_fid_mr
	pinner runtime.Pinner
}

func openEndpoint(o *offer, peers int) (*endpoint, error) {
	e := &endpoint{offer: o, c: allocate[C.endpoint](1), registrations: map[*registration]struct{}{}}
	if status := C.ofi_open(o.library.c, o.info, C.size_t(peers), C.bool(!o.sleepless), e.c); status != 0 {
		err := o.library.failure(C.GoString(e.c.step), status)
		return nil, errors.Join(fmt.Errorf("ofi: opening %s on %s: %w", o.provider, o.domain, err), e.close())
	}
	return e, nil
}

// listen sets buffers aside for arriving packets.
func (e *endpoint) listen() error {
	for i := range e.c.idle {
		b, err := e.take()
		if err != nil {
			return err
		}
		b.receives, b.slot.receives = true, 1
		e.c.idle[i] = b.slot
		e.c.idle_count++
	}
	return nil
}

// close discards what is in flight. The provider touches no memory afterwards.
func (e *endpoint) close() (err error) {
	defer e.accepted()()
	release := func(object unsafe.Pointer) {
		if status := C.ofi_close(object); status != 0 {
			err = errors.Join(err, e.library.failure("ofi: fi_close", status))
		}
	}
	if e.c.bind_regions != 0 { // These go before their endpoint, and all others after its operations.
		for r := range e.registrations {
			release(unsafe.Pointer(r.mr))
			r.mr = nil
		}
	}
	release(unsafe.Pointer(e.c.ep))
	for r := range e.registrations {
		e.deregister(r)
	}
	release(unsafe.Pointer(e.c.cq))
	release(unsafe.Pointer(e.c.av))
	release(unsafe.Pointer(e.c.domain))
	release(unsafe.Pointer(e.c.fabric))
	for i, slab := range e.slabs {
		err = errors.Join(err, unix.Munmap(slab))
		C.free(unsafe.Pointer(e.buffers[i*slabBuffers].slot))
	}
	C.free(unsafe.Pointer(e.c))
	*e = endpoint{}
	return err
}

func (e *endpoint) name() []byte {
	return C.GoBytes(unsafe.Pointer(&e.c.name), C.int(e.c.name_length))
}

// resolve turns a peer's name into an address.
func (e *endpoint) resolve(name []byte) (uint64, error) {
	var padded [maxName + 1]byte // The provider decides how much to read.
	var address C.uint64_t
	copy(padded[:maxName], name)
	if status := C.ofi_resolve(e.c, unsafe.Pointer(&padded), &address); status != 0 {
		return 0, e.library.failure("fi_av_insert", status)
	}
	return uint64(address), nil
}

func secretWord() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return binary.LittleEndian.Uint64(b[:])
}

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

// register pins memory, and tells the provider of it if the provider or a peer needs that.
func (e *endpoint) register(memory []byte, access uint64) (*registration, error) {
	r := new(registration)
	if e.registersLocal || access&(readAccess|writeAccess) != 0 {
		var mr *C.struct_abi_fid_mr
		// Where the key is ours to pick, it is what keeps strangers out.
		key := C.uint64_t(secretWord() >> 1 & e.keyMask)
		if status := C.ofi_register(e.c, C.uintptr_t(addressOf(memory)), C.size_t(len(memory)), C.uint64_t(access), key, &mr); status != 0 {
			return nil, e.library.failure("fi_mr_reg (is ulimit -l too low?)", status)
		}
		r.mr = mr
	}
	r.pinner.Pin(&memory[0])
	e.registrations[r] = struct{}{}
	return r, nil
}

func (e *endpoint) deregister(r *registration) {
	if r.mr != nil {
		C.ofi_close(unsafe.Pointer(r.mr))
	}
	r.pinner.Unpin()
	delete(e.registrations, r)
}

func (r *registration) key() uint64 { return uint64(r.mr.key) }

func (r *registration) descriptor() unsafe.Pointer {
	if r.mr == nil {
		return nil
	}
	return r.mr.mem_desc
}

// take returns an empty buffer.
func (e *endpoint) take() (*buffer, error) {
	if len(e.free) == 0 {
		if err := e.grow(); err != nil {
			return nil, err
		}
	}
	b := e.free[len(e.free)-1]
	e.free = e.free[:len(e.free)-1]
	return b, nil
}

func (e *endpoint) give(b *buffer) {
	b.bytes, b.link, b.transfer = b.bytes[:0], nil, nil
	e.free = append(e.free, b)
}

func (e *endpoint) grow() error {
	slab, err := unix.Mmap(-1, 0, slabBuffers*bufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("mapping buffers: %w", err)
	}
	r, err := e.register(slab, localAccess)
	if err != nil {
		return errors.Join(err, unix.Munmap(slab))
	}
	e.slabs = append(e.slabs, slab)
	slots := unsafe.Slice(allocate[C.slot](slabBuffers), slabBuffers)
	buffers := make([]buffer, slabBuffers)
	for i := range slots {
		s, bytes := &slots[i], slab[i*bufferSize:][:0:bufferSize]
		s.data, s.descriptor, s.id = unsafe.Pointer(unsafe.SliceData(bytes)), r.descriptor(), C.int32_t(len(e.buffers))
		b := &buffers[i]
		b.slot, b.bytes = s, bytes
		e.buffers, e.free = append(e.buffers, b), append(e.free, b)
	}
	return nil
}

func (e *endpoint) posted(call string, status C.int) error {
	switch status {
	case 0:
		return nil
	case -C.int(unix.EAGAIN):
		return errBusy
	}
	return e.library.failure(call, status)
}

// send takes the buffer over, unless it fails.
func (e *endpoint) send(b *buffer, to uint64) error {
	if len(b.bytes) > e.injectSize {
		return e.posted("fi_send", C.ofi_send(e.c, b.slot, C.size_t(len(b.bytes)), C.uint64_t(to)))
	}
	err := e.posted("fi_inject", C.ofi_inject(e.c, b.slot, C.size_t(len(b.bytes)), C.uint64_t(to)))
	if err == nil {
		e.give(b)
	}
	return err
}

// move starts an RDMA operation on local, which lies in r, or else in the buffer.
func (e *endpoint) move(b *buffer, write bool, local []byte, r *registration, to, remote, key uint64) error {
	descriptor, writing := b.slot.descriptor, C.int(0)
	if r != nil {
		descriptor = r.descriptor()
	}
	if write {
		writing = 1
	}
	return e.posted("RDMA", C.ofi_transfer(e.c, b.slot, writing, C.uintptr_t(addressOf(local)), C.size_t(len(local)),
		C.uintptr_t(uintptr(descriptor)), C.uint64_t(to), C.uint64_t(remote), C.uint64_t(key)))
}

// poll drives the provider, and returns how many events there are. They, and the packets that they report, are valid
// until the next poll or maySleep.
func (e *endpoint) poll() (int, error) {
	n := C.ofi_poll(e.c)
	if n < 0 {
		return 0, e.library.failure("fi_cq_read", n)
	}
	return int(n), nil
}

// event returns a nil buffer for a failure that the provider ties to no operation.
func (e *endpoint) event(i int) (b *buffer, err error) {
	event := &e.c.events[i]
	if event.error != 0 {
		err = e.library.failure("a completion", event.error)
	}
	if uint(event.id) < uint(len(e.buffers)) {
		if b = e.buffers[event.id]; b.receives {
			b.bytes = b.bytes[:min(event.length, bufferSize)]
		}
	}
	return b, err
}

func (e *endpoint) waitFD() int { return int(e.c.wait_fd) }

// maySleep reports whether the provider is idle, and gives a descriptor that shows when that changes, or -1.
func (e *endpoint) maySleep() (fd int, idle bool) {
	status := C.ofi_may_sleep(e.c)
	if status == 0 && e.c.idle_count == 0 {
		return e.waitFD(), true
	}
	return -1, status != -C.int(unix.EAGAIN)
}
