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
	if size > limitOf(unix.RLIMIT_FSIZE) { // Trying would raise SIGXFSZ.
		return nil, fmt.Errorf("%s of shared memory are more than ulimit -f allows: %w", Size(size), unix.EFBIG)
	}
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
	pages, err := unix.Mmap(f.fd, int64(offset), int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	adviseHuge(pages)
	return pages, err
}

// adviseHuge asks for huge pages. Shared memory gets them only where the kernel's shmem_enabled is advise or more.
func adviseHuge(pages []byte) {
	if len(pages) >= hugePage {
		_ = unix.Madvise(pages, unix.MADV_HUGEPAGE)
	}
}

// place grows the file to hold a range, and maps that as a block's own.
func (f *File) place(offset, size int) ([]byte, error) {
	if have, err := f.Size(); err != nil || int(have) < offset+size {
		if offset+size > limitOf(unix.RLIMIT_FSIZE) {
			return nil, unix.EFBIG
		}
		if err := unix.Ftruncate(f.fd, int64(offset+size)); err != nil {
			return nil, err
		}
	}
	return addresses.place(f.fd, offset, size)
}

// discard returns a range's memory to the kernel.
func (f *File) discard(s span) {
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(s.start), int64(s.size))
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

// discard returns mapped pages to the kernel.
func discard(pages []byte, shared bool) {
	if shared {
		_ = unix.Madvise(pages, unix.MADV_REMOVE)
	} else {
		_ = unix.Madvise(pages, unix.MADV_DONTNEED)
	}
}

// prefault maps an importer's pages. Reading does that in batches, and leaves them writable.
func prefault(pages []byte) { _ = unix.Madvise(pages, unix.MADV_POPULATE_READ) }

// populateAdvice is a variable so that a test can play a kernel before 5.14, which does not know it.
var populateAdvice = unix.MADV_POPULATE_WRITE

// populate gives a new block the pages that it lies on, so that they count as used.
func populate(pages, block []byte) error {
	adviseHuge(pages)
	for {
		switch err := unix.Madvise(pages, populateAdvice); {
		case errors.Is(err, unix.EINTR):
		case err == nil, errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EFAULT):
			return err
		default:
			for i := 0; i < len(block); i += os.Getpagesize() {
				block[i] = 0
			}
			block[len(block)-1] = 0
			return nil
		}
	}
}
