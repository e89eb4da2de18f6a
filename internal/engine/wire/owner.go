package wire

// A Put or an Atomic may name an owner, in Meta from OwnerShift up. A Reject has that owner in A.
const (
	OwnerShift = 40
	// Resume lets through again the atomics of the owner in A, which the target has refused since its Reject.
	Resume = Reject + 1
)
