package grid

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/yonder-hpc/yonder"
)

// A .npy file is a magic string, a version, the length of a header, and the header: a Python dictionary with the
// element type, the memory order and the shape. The elements follow with no gaps.
const (
	magic = "\x93NUMPY"
	// maxHeader is far beyond the header of any array of numbers.
	maxHeader = 1 << 20
)

// A dtype is NumPy's description of a number.
type dtype struct {
	kind    byte
	size    int
	swapped bool // its byte order is not this machine's
}

var nativeOrder = string("><"[binary.NativeEndian.Uint16([]byte{1, 0})&1])

func dtypeOf[T yonder.Number]() dtype {
	t := reflect.TypeFor[T]()
	return dtype{kind: t.Kind().String()[0], size: int(t.Size())} // both call them int, uint, float and complex
}

func (t dtype) descr() string {
	if t.size == 1 {
		return fmt.Sprintf("|%c1", t.kind)
	}
	return fmt.Sprintf("%s%c%d", nativeOrder, t.kind, t.size)
}

func (t dtype) String() string {
	return map[byte]string{'i': "int", 'u': "uint", 'f': "float", 'c': "complex"}[t.kind] + strconv.Itoa(8*t.size)
}

// swap reverses the bytes of each number in data, or of each half of a complex one.
func (t dtype) swap(data []byte) {
	size := t.size
	if t.kind == 'c' {
		size /= 2
	}
	switch size {
	case 2:
		reverseEach(data, bits.ReverseBytes16)
	case 4:
		reverseEach(data, bits.ReverseBytes32)
	case 8:
		reverseEach(data, bits.ReverseBytes64)
	}
}

func reverseEach[W uint16 | uint32 | uint64](data []byte, reverse func(W) W) {
	words := unsafe.Slice((*W)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(W(0))))
	for i, w := range words {
		words[i] = reverse(w)
	}
}

func bytesOf[T yonder.Number](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(T(0))))
}

type header struct {
	dtype
	fortran bool
	shape   []int
	length  int // up to the first element
}

func (h header) String() string {
	return fmt.Sprintf("%v of shape %v (Fortran order %t, swapped %t) at byte %d", h.dtype, h.shape, h.fortran, h.swapped, h.length)
}

// encodeHeader writes version 1, which every NumPy reads, and aligns the elements to 64 bytes as that does.
func encodeHeader(t dtype, shape []int) []byte {
	tuple := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		tuple += ","
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", t.descr(), tuple)
	text += strings.Repeat(" ", -(len(magic)+4+len(text)+1)&63) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}

// readHeader checks that a file of size bytes holds a whole array of the wanted type.
func readHeader(file io.ReaderAt, size int64, want dtype) (h header, err error) {
	start := make([]byte, len(magic)+6)
	n, err := file.ReadAt(start, 0)
	major, text := start[len(magic)], len(start)
	switch {
	case err != nil && err != io.EOF:
		return h, err
	case bytes.HasPrefix(start, []byte("PK")):
		return h, invalid("it is a zip archive, as an .npz file is: save one array of it with numpy.save")
	case start[0] == 0x80:
		return h, invalid("it is a Python pickle, not a .npy file")
	case !strings.HasPrefix(magic, string(start[:min(n, len(magic))])):
		return h, invalid("it is not a .npy file: it begins with %q", start[:n])
	case n < len(start):
		return h, invalid("it is cut off after %d bytes, in its header", n)
	case major < 1 || major > 3:
		return h, invalid("it has version %d.%d of the .npy format, and only 1 to 3 are known", major, start[len(magic)+1])
	case major == 1:
		text -= 2
		h.length = text + int(binary.LittleEndian.Uint16(start[len(magic)+2:]))
	default:
		h.length = text + int(binary.LittleEndian.Uint32(start[len(magic)+2:]))
	}
	if int64(h.length) > size {
		return h, invalid("it is cut off after %d bytes, in its header of %d", size, h.length)
	}
	if h.length > maxHeader {
		return h, invalid("its header has %d bytes, and may have %d", h.length, maxHeader)
	}
	dictionary := make([]byte, h.length-text)
	if _, err := file.ReadAt(dictionary, int64(text)); err != nil {
		return h, err
	}
	if err := h.parse(string(dictionary), want); err != nil {
		return h, err
	}
	if cells := volume(h.shape); int64(cells) > (size-int64(h.length))/int64(h.size) {
		return h, invalid("it is cut off: its %d bytes of data are too few for %v of shape %v", size-int64(h.length), h.dtype, h.shape)
	}
	return h, nil
}

// Python 2 wrote u before a string and L after an integer. A list describes the fields of a record.
var (
	entry  = regexp.MustCompile(`^\s*u?['"](\w+)['"]\s*:\s*u?('[^']*'|"[^"]*"|True|False|\([\d\sL,]*\)|\[)\s*,?`)
	number = regexp.MustCompile(`^([<>|=]?)([iufc])(\d{1,2})$`)
)

func (h *header) parse(dictionary string, want dtype) error {
	malformed := invalid("its header is not one that NumPy writes: %.200q", strings.TrimSpace(dictionary))
	rest, opened := strings.CutPrefix(strings.TrimSpace(dictionary), "{")
	values := map[string]string{}
	for m := entry.FindStringSubmatch(rest); m != nil && len(values) <= 3; m = entry.FindStringSubmatch(rest) {
		if values[m[1]], rest = m[2], rest[len(m[0]):]; m[1] == "descr" && m[2] == "[" {
			return failure(yonder.ErrMismatch, "it holds records of a structured type, not %v", want)
		}
	}
	descr, order, shape := values["descr"], values["fortran_order"], values["shape"]
	if !opened || strings.TrimSpace(rest) != "}" || len(values) != 3 || descr == "" || order != "True" && order != "False" ||
		!strings.HasPrefix(shape, "(") {
		return malformed
	}
	h.fortran = order == "True"
	for field := range strings.FieldsFuncSeq(shape, func(r rune) bool { return r < '0' || r > '9' }) {
		length, err := strconv.Atoi(field)
		if h.shape = append(h.shape, length); err != nil {
			return malformed
		}
	}
	if err := h.parseType(strings.Trim(descr, `'"`), want); err != nil {
		return err
	}
	if len(h.shape) < 1 || len(h.shape) > maxDims {
		return invalid("its array has %d dimensions, and a grid has 1 to %d", len(h.shape), maxDims)
	}
	return nil
}

func (h *header) parseType(descr string, want dtype) error {
	m := number.FindStringSubmatch(descr)
	if m == nil {
		what := "elements"
		switch kind := strings.TrimLeft(descr, "<>|="); {
		case strings.HasPrefix(kind, "O"):
			what = "pickled Python objects"
		case kind == "b1":
			what = "bool"
		}
		return failure(yonder.ErrMismatch, "it holds %s (%.40q), not %v", what, descr, want)
	}
	h.kind = m[2][0]
	h.size, _ = strconv.Atoi(m[3]) // two digits at most
	if h.dtype != want {
		return failure(yonder.ErrMismatch, "it holds %v (%q), not %v", h.dtype, descr, want)
	}
	h.swapped = (m[1] == "<" || m[1] == ">") && m[1] != nativeOrder
	return nil
}
