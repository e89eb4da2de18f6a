// Package photon is the Photon interface: puts, gets and collectives that report their completion through IDs of the
// caller's choosing, which one probe collects.
//
// Every rank calls [Init] on a *yonder.Job. [PutWithCompletion] and [GetWithCompletion] reach memory that its owner
// has passed to [RegisterBuffer]. A collective is declared with [Comm.CollectiveInit] and entered with
// [CollectiveJoin]. [Photon.ProbeCompletion] and [Photon.WaitCompletion] return the IDs.
//
// Any number of goroutines may post and probe at once, and each completion goes to exactly one of them. Errors wrap
// those of package yonder.
package photon
