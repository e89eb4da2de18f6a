package pmi

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

func read(wire string) (Message, error) { return NewReader(strings.NewReader(wire)).Read() }

func TestReadsWhatLaunchersSend(t *testing.T) {
	for _, wire := range []string{
		"cmd=get_result rc=0 msg=success value=+a=/b\n",
		"value=+a=/b  cmd=get_result \n",
		"cmd=get_result rc=0 value=+a=/b msg=all is well\n",
	} {
		if m, err := read(wire); err != nil || m.Command != "get_result" || m.Fields["value"] != "+a=/b" || m.Err() != nil {
			t.Errorf("%q: got %+v, %v", wire, m, err)
		}
	}
}

func TestRefusalKeepsItsWords(t *testing.T) {
	const reason = "rank 1 has YONDER_SIZE=4, but rank 0 has 3"
	m, err := read(string(Refusal(Gather, reason).Encode()))
	if err != nil || m.Err() == nil || m.Err().Error() != reason {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestRefusesWhatIsMalformed(t *testing.T) {
	for wire, want := range map[string]error{
		"":                                      io.EOF,
		"cmd=put":                               io.ErrUnexpectedEOF,
		"cmd=x yonder_bytes=9000000000000\nabc": io.ErrUnexpectedEOF,
		"cmd=x yonder_bytes=-1\n":               ErrMalformed,
		"\n":                                    ErrMalformed,
		"cmd=put key\n":                         ErrMalformed,
		"cmd=" + strings.Repeat("x", 2*MaxLine): ErrMalformed,
	} {
		if _, err := read(wire); !errors.Is(err, want) {
			t.Errorf("%.40q: got %v, want %v", wire, err, want)
		}
	}
}

// FuzzRead checks that whatever is accepted means the same after another trip over the wire.
func FuzzRead(f *testing.F) {
	f.Add("cmd=get_result rc=0 msg=success value=abc\n")
	f.Add("cmd=get_result rc=-1 msg=no such key\n")
	f.Add("cmd=yonder_gather timeout=1s yonder_bytes=3\na\nb")
	f.Fuzz(func(t *testing.T, wire string) {
		m, err := read(wire)
		if err != nil {
			return
		}
		again, err := read(string(m.Encode()))
		if err != nil || again.Command != m.Command || !maps.Equal(again.Fields, m.Fields) || !bytes.Equal(again.Payload, m.Payload) {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func FuzzUnpackWaits(f *testing.F) {
	f.Add(PackWaits([]stuck.Wait{{What: "barrier", For: time.Second, Where: "a.go:1"}, {}}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, payload []byte) {
		waits, err := UnpackWaits(payload)
		if err != nil {
			return
		}
		if again, err := UnpackWaits(PackWaits(waits)); err != nil || !slices.Equal(again, waits) {
			t.Errorf("%v came back as %v, %v", waits, again, err)
		}
	})
}
