// Package memory provides the blocks that regions live in, and maps other ranks' blocks where it can.
package memory

import "context"

// A Place tells a peer where a block lies. Only the Source that made it knows what the numbers mean.
type Place struct {
	Extent, ExtentSize, Offset uint64
}

// A Block is zeroed memory, aligned to 64 bytes.
type Block struct {
	Bytes []byte
	Place Place // zero if no peer can map it

	extent *extent // of an Arena
}

// A Source is one rank's supply of blocks. Its methods may be called from any goroutine.
type Source interface {
	// Alloc returns a block, or an error that wraps fault.ErrNoMemory. A block made alone may be freed while peers
	// still write to it. Any other must outlive its peers' use of it. No block has the addresses of an earlier one.
	Alloc(size int, alone bool) (Block, error)
	Free(b Block)
	// Reach does the part of Map that needs the peers to be running. Those it cannot reach are left out.
	Reach(ctx context.Context, peers []int)
	// Map returns a peer's block, or nil if it can only be used through frames. It never waits.
	Map(peer int, place Place, size int) []byte
	// Unmap undoes a Map that returned memory.
	Unmap(peer int, place Place)
	// Sever points every mapping of a peer's block at private memory, so that no store reaches the peer any more.
	Sever()
	// Close releases every mapping. A block that is left stays as it is, until Free; one made alone, for its
	// peers, even then.
	Close() error
}
