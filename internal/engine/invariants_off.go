//go:build !invariants

package engine

import "github.com/yonder-hpc/yonder/internal/transport"

const invariants = false

type audit struct{}

func (*Lane) checkLocked()                          {}
func (*Lane) checkRecycled(*op)                     {}
func (*Lane) checkInvariants()                      {}
func (p *peer) beginAudit()                         { p.audit = audit{} }
func (*peer) auditArrival(transport.Header, []byte) {}
func (*peer) auditDeparture(transport.Header)       {}
func (*peer) auditKept(int)                         {}
func (*peer) auditRepaid(int)                       {}
