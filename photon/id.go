package photon

import (
	"encoding/binary"
	"strconv"
)

// An ID (photon_cid) is a completion identifier: an integer or a string of bytes, which Photon hands back without looking
// at it. IDs need not be unique, and can be compared with == and used as map keys. The zero ID is the integer 0.
type ID struct {
	integer uint64
	bytes   string
}

// IntID makes an ID of an integer.
func IntID(n uint64) ID { return ID{integer: n} }

// BytesID makes an ID of a copy of b, which may be as long as Config.MaxIDSize. With no bytes it is the zero ID.
func BytesID(b []byte) ID { return ID{bytes: string(b)} }

// IsInt reports whether the ID is an integer.
func (id ID) IsInt() bool { return id.bytes == "" }

// Int returns the integer, or 0 for an ID of bytes.
func (id ID) Int() uint64 { return id.integer }

// Bytes returns a copy of the ID's bytes. For an integer these are 8, least significant first.
func (id ID) Bytes() []byte {
	if id.IsInt() {
		return binary.LittleEndian.AppendUint64(nil, id.integer)
	}
	return []byte(id.bytes)
}

// String returns the integer in decimal, or the bytes quoted.
func (id ID) String() string {
	if id.IsInt() {
		return strconv.FormatUint(id.integer, 10)
	}
	return strconv.Quote(id.bytes)
}

// Flags hide an operation's IDs. Zero hides neither.
type Flags uint

const (
	// NoLCE (PHOTON_REQ_PWC_NO_LCE) asks for no local completion event. An operation that fails has one all the same.
	NoLCE Flags = 2
	// NoRCE (PHOTON_REQ_PWC_NO_RCE) asks for no remote completion event. Collectives have none anyway.
	NoRCE Flags = 4
)

func (p *Photon) checkIDs(local, remote ID, flags Flags) error {
	if unknown := flags &^ (NoLCE | NoRCE); unknown != 0 {
		return invalid("there is no flag %#x", uint(unknown))
	}
	if size := max(len(local.bytes), len(remote.bytes)); size > p.config.MaxIDSize {
		return invalid("an ID of %d bytes is longer than Config.MaxIDSize, %d", size, p.config.MaxIDSize)
	}
	return nil
}
