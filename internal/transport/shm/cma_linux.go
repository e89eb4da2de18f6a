package shm

import (
	"math/bits"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
	"github.com/yonder-hpc/yonder/internal/transport"
)

// A loan's ticket is never used twice, and ends in the index of its word in the lender's ring.
const loans = uint64(len(layout.Ring{}.Loans))

func (k *link) Lend(data []byte) (transport.CMAHandle, bool) {
	if k.header == nil && !k.dead {
		k.open()
	}
	index := uint64(bits.TrailingZeros64(^k.lent))
	if index >= loans || k.header == nil || k.port.t.cfg.NoLoans {
		return transport.CMAHandle{}, false
	}
	k.lent |= 1 << index
	k.tickets++
	ticket := k.tickets*loans + index
	atomic.StoreUint64(&k.header.Loans[index], ticket)
	return transport.CMAHandle{Ticket: ticket, Address: layout.Address(data)}, true
}

func (k *link) Reclaim(loan transport.CMAHandle) bool {
	index := loan.Ticket % loans
	k.lent &^= 1 << index
	return atomic.SwapUint64(&k.header.Loans[index], 0) == loan.Ticket
}

func (k *link) Read(loan transport.CMAHandle, offset int, dst []byte) bool {
	t := k.port.t
	t.mu.Lock()
	pid := k.peer.pid // zero if the peer is in a process namespace that this one cannot see
	t.mu.Unlock()
	if pid == 0 || t.cfg.NoLoans {
		return false
	}
	local := []unix.Iovec{{Base: &dst[0]}}
	local[0].SetLen(len(dst))
	n, err := unix.ProcessVMReadv(pid, local, []unix.RemoteIovec{{Base: uintptr(loan.Address) + uintptr(offset), Len: len(dst)}}, 0)
	return err == nil && n == len(dst)
}

func (k *link) Take(loan transport.CMAHandle) bool {
	return k.in != nil &&
		atomic.CompareAndSwapUint64(&k.in.header.Loans[loan.Ticket%loans], loan.Ticket, loan.Ticket|layout.LoanTaken)
}
