package join

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/board"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/shm"
)

// wiring is a start-up in progress. It takes one round of cards, a second if any pair needs the network, and more
// to agree on a fabric.
type wiring struct {
	session  bootstrap.Session
	settings Settings
	process  *Process

	cards   []card
	nodes   []int
	oneHost bool
	near    *shm.Transport
	far     network
	memory  memory.Source
	advice  string // why a fast network is not used, or not in full
}

func (w *wiring) connect(ctx context.Context) (*engine.Engine, error) {
	if err := w.introduce(ctx); err != nil {
		return nil, err
	}
	me := w.session.Rank()
	addresses, needNetwork := make([][]byte, len(w.cards)), false
	for rank, c := range w.cards {
		if w.near != nil && c.address != "" && w.nodes[rank] == w.nodes[me] {
			addresses[rank] = []byte(c.address)
		}
		needNetwork = needNetwork || len(w.cards) > 1 && (c.address == "" || w.nodes[rank] != 0)
	}
	named := w.settings.Transport == sockets || w.settings.Transport == fabric
	if needNetwork && w.settings.Transport == sharedMemory {
		other := slices.IndexFunc(w.nodes, func(node int) bool { return node != 0 })
		return nil, fault.New(fault.ErrInvalid, "the transport is shm, but ranks 0 and %d are on different machines", other)
	}
	if needNetwork || named {
		if err := w.openNetwork(ctx); err != nil {
			return nil, err
		}
	}
	return w.startEngine(addresses)
}

// introduce tells every rank where the others are.
func (w *wiring) introduce(ctx context.Context) (err error) {
	s := &w.settings
	mine := card{host: hostIdentity(), transport: s.Transport, credit: strconv.Itoa(s.Credit), cores: allowedCores()}
	mine.quota = cpuQuota(os.DirFS("/"))
	mine.hardware, mine.encrypt = w.hardware(), s.Encrypt
	if s.Machine != nil {
		mine.machine = s.Machine(w.session.Rank())
	}
	if (s.Transport == auto || s.Transport == sharedMemory) && w.session.Size() > 1 {
		w.near, err = shm.Listen(shm.Config{Rank: w.session.Rank(), RingSize: s.RingSize, NoLoans: s.NoSingleCopy})
		switch {
		case err == nil:
			mine.address = string(w.near.Card())
			if w.process == nil && !s.NoSingleCopy {
				admitSiblings()
			}
		case s.Transport != auto || !errors.Is(err, errors.ErrUnsupported):
			mine.problem = err.Error()
		}
	}
	if w.cards, err = w.exchange(ctx, &mine); err != nil {
		return err
	}
	numbers := map[[2]string]int{}
	w.oneHost = true
	for rank, c := range w.cards {
		if c.transport != mine.transport || c.credit != mine.credit {
			return fault.New(fault.ErrInvalid, "rank %d has the transport %s and the credit %s, but this rank %s and %s",
				rank, c.transport, c.credit, mine.transport, mine.credit)
		}
		key := [2]string{c.host, c.machine}
		if _, ok := numbers[key]; !ok {
			numbers[key] = len(numbers)
		}
		w.nodes = append(w.nodes, numbers[key])
		w.oneHost = w.oneHost && c.host == mine.host
	}
	return nil
}

func (w *wiring) exchange(ctx context.Context, mine *card) ([]card, error) {
	encoded, err := w.session.Allgather(ctx, mine.encode())
	switch {
	case mine.problem != "":
		return nil, errors.New(mine.problem)
	case err != nil:
		return nil, err
	}
	cards := make([]card, len(encoded))
	for rank, b := range encoded {
		if err := cards[rank].decode(b); err != nil {
			return nil, fmt.Errorf("rank %d: %w", rank, err)
		}
		if problem := cards[rank].problem; problem != "" {
			return nil, fault.New(fault.ErrRankFailed, "rank %d: %s", rank, problem)
		}
	}
	return cards, nil
}

func (w *wiring) startEngine(nearAddresses [][]byte) (e *engine.Engine, err error) {
	cfg := engine.Config{
		Rank: w.session.Rank(), Nodes: w.nodes, Crowded: crowded(w.cards), Throttled: throttled(w.cards, w.session.Rank()),
		SharesMemory: func(peer int) bool { return nearAddresses[peer] != nil }, NoQuorum: w.settings.NoQuorum,
		NetworkTimeout: w.settings.NetworkTimeout,
		EagerLimit:     w.settings.EagerLimit, Credit: w.settings.Credit,
		OnFailure:  func(rank int) { bootstrap.Witness(w.session, rank) },
		OnRecovery: func(ranks []int) { bootstrap.Recovered(w.session, ranks) },
	}
	if w.near != nil {
		if err := w.near.Start(nearAddresses, w.session.Secret()); err != nil {
			return nil, err
		}
	}
	cfg.BoardSlot = board.DefaultSlot
	for rank, node := range w.nodes {
		if node == w.nodes[cfg.Rank] && nearAddresses[rank] == nil {
			cfg.BoardSlot = 0
		}
	}
	cfg.Transports = w.transports()
	far := len(cfg.Transports) - 1
	cfg.Route = func(peer int) int {
		if nearAddresses[peer] != nil {
			return 0
		}
		return far
	}
	switch {
	case w.process != nil:
		w.memory, cfg.Tokens = &w.process.heap, &w.process.tokens
	case w.near != nil:
		if w.memory, err = w.near.Memory(); err != nil {
			return nil, err
		}
	default:
		w.memory = memory.NewArena(nil, 0, nil)
	}
	cfg.Memory = nearOnly{w.memory, nearAddresses}
	return engine.New(cfg)
}

// nearOnly maps the memory of just those peers that shared memory reaches.
type nearOnly struct {
	memory.Source
	addresses [][]byte
}

func (n nearOnly) Map(peer int, place memory.Place, size int) []byte {
	if n.addresses[peer] == nil {
		return nil
	}
	return n.Source.Map(peer, place, size)
}

func (w *wiring) transports() (all []transport.Transport) {
	if w.near != nil {
		all = append(all, w.near)
	}
	if w.far != nil {
		all = append(all, w.far)
	}
	return all
}

func (w *wiring) undo() (err error) {
	for _, t := range w.transports() {
		err = errors.Join(err, t.Close())
	}
	if w.memory != nil {
		err = errors.Join(err, w.memory.Close())
	}
	return err
}
