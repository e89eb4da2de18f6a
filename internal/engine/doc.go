// Package engine moves bytes to and from regions and matched buffers, and says when that is done. Every face of
// yonder is a layer over it.
//
// An Engine is one rank. All its traffic runs in Lanes (UCX's workers), each of which has its own lock, ports, regions
// and groups. Calls that start something never wait: they return a Request, on which blocking calls are built. The
// package holds what needs a lane's lock, in files named by subsystem; docs/architecture.md has the map and the lock order.
//
// Exported methods take the lock, unless they say that they are for a Condition. Unexported ones need it held, unless
// they say otherwise. The invariants build tag checks that, and these rules, at every poll and unlock:
//
//   - Whoever takes an eager frame either keeps it in a Message or calls peer.consumed, so that no credit is lost and no
//     later RTS joins a run ahead of it.
//   - Whoever writes a field of rareOp sets op.rare, or the pool would hand out stale state.
//   - Whoever sends a user's frame sets peer.used, or Close would not wait for it.
package engine
