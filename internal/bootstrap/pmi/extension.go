package pmi

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// Version is that of the extension, and of the start-up protocol that is built from the same messages.
const Version = "2"

// ExtensionVariable is where a launcher advertises the extension, as "VERSION:SOCKET". SOCKET identifies the socket
// in PMI_FD, so that the variable means nothing to the ranks of another launcher that happen to inherit it.
const ExtensionVariable = "YONDER_PMI"

// The extension's commands. A reply has the command of its request.
const (
	// Join travels on PMI_FD with one end of a new socket pair, and has no reply. The k-th sockets of all ranks make
	// up one job; the other commands travel on them, and PMI_FD stays free for an MPI library in the same process.
	// Where a wrapper has closed PMI_FD, it goes as a datagram to the launcher's side door. RankField has the sender.
	Join = "yonder_join"
	// Gather carries a card and TimeoutField. Its reply carries the cards of all ranks, packed.
	Gather = "yonder_gather"
	// Waits goes from the launcher to the rank. Its reply carries packed waits.
	Waits = "yonder_waits"
	// Witness says that the rank in RankField has failed, before the sender acts on that. It has no reply.
	Witness = "yonder_witness"
	// Report goes from the launcher to the rank, to ask for what it has recorded. The rank may also send that unasked.
	Report = "yonder_report"
	// Recovered carries the packed ranks that have failed, and that the sender goes on without. It has no reply.
	Recovered = "yonder_recovered"
	// Ended goes from the launcher to the rank, with packed ranks whose processes have ended without leaving.
	Ended = "yonder_ended"
	// Log carries a text for gaspi_logger. It has no reply.
	Log = "yonder_log"
	// Leave ends a rank's part in a job.
	Leave = "yonder_leave"
)

const (
	// TimeoutField says how long the sender will wait for the other ranks.
	TimeoutField = "timeout"
	// RankField names a rank.
	RankField = "rank"
)

// Timeout returns the duration in TimeoutField.
func (m Message) Timeout() (time.Duration, error) { return time.ParseDuration(m.Fields[TimeoutField]) }

// SocketID identifies the socket that fd refers to, alike in every process that has it.
func SocketID(fd int) (string, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return "", err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return "", unix.ENOTSOCK
	}
	return strconv.FormatUint(stat.Ino, 10), nil
}

// Late is the failure of a start-up whose time ran out.
func Late(missing []int, after time.Duration) error {
	return fmt.Errorf("%s did not arrive within %v (YONDER_START_TIMEOUT)", stuck.Ranks(missing), after)
}

// Pack joins byte strings into one payload.
func Pack(parts [][]byte) []byte {
	var payload []byte
	for _, part := range parts {
		payload = append(binary.AppendUvarint(payload, uint64(len(part))), part...)
	}
	return payload
}

// Unpack undoes Pack. The parts share the payload's memory.
func Unpack(payload []byte) ([][]byte, error) {
	var parts [][]byte
	for len(payload) > 0 {
		size, n := binary.Uvarint(payload)
		if n <= 0 || size > uint64(len(payload)-n) {
			return nil, ErrMalformed
		}
		payload = payload[n:]
		parts = append(parts, payload[:size:size])
		payload = payload[size:]
	}
	return parts, nil
}

// PackRanks makes a payload of ranks.
func PackRanks(ranks []int) (payload []byte) {
	for _, rank := range ranks {
		payload = binary.LittleEndian.AppendUint32(payload, uint32(rank))
	}
	return payload
}

// UnpackRanks undoes PackRanks, and drops what is no rank of a job of that size.
func UnpackRanks(payload []byte, size int) (ranks []int) {
	for ; len(payload) >= 4; payload = payload[4:] {
		if rank := int(binary.LittleEndian.Uint32(payload)); rank < size {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// PackWaits makes the payload of a reply to Waits.
func PackWaits(waits []stuck.Wait) []byte {
	var payload bytes.Buffer
	_ = gob.NewEncoder(&payload).Encode(waits) // plain data always encodes
	return payload.Bytes()
}

// UnpackWaits undoes PackWaits.
func UnpackWaits(payload []byte) (waits []stuck.Wait, err error) {
	err = gob.NewDecoder(bytes.NewReader(payload)).Decode(&waits)
	return waits, err
}
