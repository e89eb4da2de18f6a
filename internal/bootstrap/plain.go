package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unicode/utf8"

	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/base/secure"
	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// plain is a job without a launcher, as in containers: variables say who is who, and the ranks meet at rank 0.
type plain struct {
	rank, size int
	root       string // host:port
	key        []byte
	identity   *secure.Identity
	Network
}

// minSecret is a length at which guessing is hopeless, if the secret is random.
const minSecret = 16

func openPlain(context.Context) (joiner, error) {
	if size, _ := settings.Size.Get(); size == 1 && !above("YONDER_RANK", 0) {
		return func(context.Context, Hooks, Network, time.Duration) (*session, error) {
			return InProcess(1)[0].(*session), nil
		}, nil
	}
	root, err := settings.Root.Parse(cmp.Or(settings.Root.Text(), torchRoot()))
	if err != nil {
		return nil, err
	}
	p := plain{root: root, key: []byte(settings.Secret.Text())}
	rankVariable, sizeVariable := numbering()
	for _, name := range []string{rankVariable, sizeVariable, "YONDER_ROOT", "YONDER_SECRET"} {
		if os.Getenv(name) == "" && (name != "YONDER_ROOT" || root == "") {
			return nil, fmt.Errorf("%s is not set: without a launcher, every rank needs YONDER_RANK, YONDER_SIZE, "+
				"YONDER_ROOT=host:port and the same YONDER_SECRET", name)
		}
	}
	if utf8.RuneCount(p.key) < minSecret {
		return nil, fmt.Errorf("YONDER_SECRET has fewer than %d characters, and could be guessed: openssl rand -hex 32 makes a good one", minSecret)
	}
	p.rank, p.size, err = rankAndSize(rankVariable, sizeVariable)
	return p.join, err
}

// join returns once all ranks have met. Rank 0 has stopped listening by then, so the port is free for the next job.
func (p plain) join(ctx context.Context, _ Hooks, network Network, timeout time.Duration) (_ *session, err error) {
	if p.identity, err = secure.NewIdentity(); err != nil {
		return nil, err
	}
	p.Network = network
	var via exchanger
	if p.rank == 0 {
		via, err = p.host(ctx, timeout)
	} else {
		via, err = p.visit(ctx, timeout)
	}
	return &session{rank: p.rank, size: p.size, via: via, key: p.key}, err
}

// welcome is the message that ends the wait for the other ranks.
const welcome = "yonder_welcome"

// A member is a rank other than 0.
type member struct {
	link    *link
	timeout time.Duration
}

// visit tries until rank 0 is there, since ranks start in any order, and so do their names in the DNS.
func (p plain) visit(ctx context.Context, timeout time.Duration) (exchanger, error) {
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		l, err := p.knock(ctx, timeout, deadline)
		if err == nil {
			return &member{l, timeout}, nil
		}
		if !errors.Is(err, errTryAgain) {
			return nil, fmt.Errorf("YONDER_ROOT %s: %w", p.root, err)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(min(pause, time.Until(deadline))):
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w: %w", pmi.Late([]int{0}, timeout), err)
		}
	}
}

var errTryAgain = errors.New("at the last try")

func (p plain) knock(ctx context.Context, timeout time.Duration, deadline time.Time) (*link, error) {
	patience := max(min(time.Until(deadline), handshakeTime), 100*time.Millisecond)
	dialer := gate.Dialer(p.Timeout)
	dialer.Timeout = patience
	conn, err := dialer.DialContext(ctx, "tcp", p.root)
	if err != nil {
		return nil, fmt.Errorf("%w, %w", errTryAgain, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() }) // to interrupt the handshake
	secured, err := p.introduce(conn, hello{Rank: uint32(p.rank), Size: uint32(p.size), Timeout: timeout, Left: time.Until(deadline)}, patience)
	if stop(); err != nil {
		_ = conn.Close() // err says more
		return nil, err
	}

	l := newLink(secured, Hooks{}, nil)
	waiting, cancel := context.WithDeadlineCause(ctx, deadline.Add(grace), errors.New("rank 0 has stopped answering"))
	defer cancel()
	if _, err = l.await(waiting, welcome); err == nil {
		return l, nil
	}
	_ = l.close() // err says more
	if errors.Is(err, errLinkLost) {
		return nil, fmt.Errorf("%w, %w", errTryAgain, err) // containers are restarted
	}
	return nil, err
}

func (m *member) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	return gather(ctx, m.link, card, m.timeout, "rank 0")
}

func (m *member) leave() error { return m.link.close() }
