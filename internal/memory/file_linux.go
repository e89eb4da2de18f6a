package memory

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A File is shared memory with no name. It is sealed against shrinking, so no peer can pull it from under a mapping,
// and it neither counts against /dev/shm nor outlives its last user.
type File struct {
	mu sync.RWMutex
	fd int // -1 once closed
}

// NewFile makes a file of the given size. The name shows only in /proc.
func NewFile(name string, size int) (*File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := &File{fd: fd}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("sizing shared memory: %w", err), f.Close())
	}
	return f, nil
}

// AdoptFile takes over a descriptor that a peer sent.
func AdoptFile(fd int) (*File, error) {
	f := &File{fd: fd}
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, errors.Join(errors.New("its shared memory is not sealed"), f.Close())
	}
	return f, nil
}

// Dup returns a second File for the same memory.
func (f *File) Dup() (*File, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	fd, err := unix.FcntlInt(uintptr(f.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return &File{fd: fd}, nil
}

// Descriptor is for sending the file to a peer. It is valid until Close.
func (f *File) Descriptor() int { return f.fd }

// Size returns the file's length.
func (f *File) Size() (uint64, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var st unix.Stat_t
	err := unix.Fstat(f.fd, &st)
	return uint64(st.Size), err
}

// Map maps a range, which must lie within the file: touching a page past its end is a fatal signal.
func (f *File) Map(offset, size uint64) ([]byte, error) {
	have, err := f.Size()
	if err != nil {
		return nil, err
	}
	if offset > have || size > have-offset {
		return nil, fmt.Errorf("%d bytes at %d are outside its shared memory of %d", size, offset, have)
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	return unix.Mmap(f.fd, int64(offset), int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// Extend grows the file to end with the given range, and maps that.
func (f *File) Extend(offset uint64, size int) ([]byte, error) {
	end := offset + uint64(size)
	if have, err := f.Size(); err != nil || have < end {
		if err := unix.Ftruncate(f.fd, int64(end)); err != nil {
			return nil, err
		}
	}
	return f.Map(offset, uint64(size))
}

// Discard returns a range's memory to the kernel.
func (f *File) Discard(offset uint64, size int) {
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(size))
}

// Close leaves the file's mappings in place.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fd < 0 {
		return nil
	}
	fd := f.fd
	f.fd = -1
	return unix.Close(fd)
}

// prefault maps whole pages, for the owner to write or for an importer. An importer's reads map pages in batches, and
// leave them writable. A kernel older than 5.14 faults them on first use instead.
func prefault(pages []byte, owner bool) error {
	advice := unix.MADV_POPULATE_READ
	if owner {
		advice = unix.MADV_POPULATE_WRITE
	}
	for {
		switch err := unix.Madvise(pages, advice); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EFAULT):
			return err
		default:
			return nil
		}
	}
}
