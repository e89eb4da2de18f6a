package bootstrap

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

const (
	// maxRequest bounds a whole line, whatever get_maxes says: Slurm hangs on one over 1024 bytes.
	maxRequest = 1000
	// A value travels in pieces of base64. Each begins with one of these marks, so none is empty.
	markMore, markLast = "+", "."
)

// pmi1 is the store of a launcher that speaks plain PMI-1.
type pmi1 struct {
	link     *link
	rank     int
	space    string
	maxValue int
}

func openPMI1(ctx context.Context, l *link, rank int) (*pmi1, error) {
	// Slurm reads these two by position, and in an order that is not the alphabet's.
	hello := pmi.Message{Command: "init pmi_version=1 pmi_subversion=1"}
	if _, err := l.call(ctx, hello, "response_to_init"); err != nil {
		return nil, err
	}
	maxes, err := l.call(ctx, pmi.Message{Command: "get_maxes"}, "maxes")
	if err != nil {
		return nil, err
	}
	maxValue, err := maxes.Int("vallen_max")
	if err != nil {
		return nil, err
	}
	name, err := l.call(ctx, pmi.Message{Command: "get_my_kvsname"}, "my_kvsname")
	if err != nil {
		return nil, err
	}
	return &pmi1{link: l, rank: rank, space: name.Fields["kvsname"], maxValue: maxValue - 1}, nil
}

func (p *pmi1) request(command string, rank int, key string, piece int) pmi.Message {
	return pmi.Message{Command: command, Fields: pmi.Fields{"kvsname": p.space, "key": fmt.Sprintf("%s-%d-%d", key, rank, piece)}}
}

func (p *pmi1) put(ctx context.Context, key string, value []byte) error {
	text := base64.RawStdEncoding.EncodeToString(value)
	for piece, mark := 0, markMore; mark == markMore; piece++ {
		request := p.request("put", p.rank, key, piece)
		n := min(p.maxValue, maxRequest-len(request.Encode())-len(" value=")) - len(mark)
		if n <= 0 {
			return errors.New("the launcher's limits leave no room for a value")
		}
		if n >= len(text) {
			n, mark = len(text), markLast
		}
		request.Fields["value"], text = mark+text[:n], text[n:]
		if _, err := p.link.call(ctx, request, "put_result"); err != nil {
			return err
		}
	}
	return nil
}

func (p *pmi1) fence(ctx context.Context) error {
	_, err := p.link.call(ctx, pmi.Message{Command: "barrier_in"}, "barrier_out")
	return err
}

func (p *pmi1) get(ctx context.Context, rank int, key string) ([]byte, error) {
	var text strings.Builder
	for piece := 0; ; piece++ {
		reply, err := p.link.call(ctx, p.request("get", rank, key, piece), "get_result")
		if err != nil {
			return nil, err
		}
		value := reply.Fields["value"]
		if last, ok := strings.CutPrefix(value, markLast); ok {
			return base64.RawStdEncoding.DecodeString(text.String() + last)
		}
		more, ok := strings.CutPrefix(value, markMore)
		if !ok {
			return nil, fmt.Errorf("the value %.20q is not one of ours", value)
		}
		text.WriteString(more)
	}
}

func (*pmi1) showsEarlyPuts() bool { return false }

func (p *pmi1) finalize() error { return p.link.closeAfter("finalize", "finalize_ack") }
