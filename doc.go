// Package yonder lets the ranks of a parallel program, on one machine or many, put, get and accumulate in each other's
// memory, send messages and run collectives. A program calls [Main], and is started by `yonder run`, Slurm or an MPI
// launcher. Package yondertest runs the same code inside a test.
//
// Elements may be of any type that holds no pointers. These rules hold for every call.
//
// # Goroutines
//
// Any number may call at once. A call that races with Free or Close finishes or returns [ErrClosed]. Members call a
// group's collectives in one order, and the blocking ones one at a time, Barrier, Split, Alloc and Sync included: a
// concurrent one gets [ErrInvalid]. To overlap them, start them, or give each goroutine a group from [Group.Split].
//
// # Buffers
//
// When a blocking call or Wait returns, for any reason, the library has stopped touching its buffers. Nil and empty
// slices are fine.
//
// # Cancelling
//
// Cancelling never waits for a peer. A send, receive or WaitNotify that returns the context's error had no effect; a
// send that has begun copies its rest and succeeds. A cancelled put, accumulate or atomic may still take effect.
// A cancelled collective breaks the group's collectives until Shrink, and so does [ErrMismatch].
//
// # Death
//
// When a rank dies, these return a [*RankError]: calls that name it; collectives of its groups; and, until
// [Group.AckFailed], waits that any member could satisfy, once nothing is left to deliver. Calls between live ranks
// go on.
package yonder
