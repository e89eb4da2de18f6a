package bootstrap

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A store is another launcher's table of keys and values, as PMI-1 and PMIx offer it.
type store interface {
	put(ctx context.Context, key string, value []byte) error
	// fence waits for all ranks, and makes their puts visible.
	fence(ctx context.Context) error
	get(ctx context.Context, rank int, key string) ([]byte, error)
	// showsEarlyPuts reports whether get works before the fence has ended, and from many goroutines.
	showsEarlyPuts() bool
	finalize() error
}

// sharedStore lets the jobs of one process use the one connection that such a launcher grants. Its fence is the whole
// process's, so ranks must start their jobs in one order; a rank that does not finds a key missing.
type sharedStore struct {
	name string
	size int

	mu    sync.Mutex
	store store
	jobs  int
	open  int
	err   error // the store is of no more use
}

func (s *sharedStore) join(timeout time.Duration) (exchanger, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	s.jobs++
	s.open++
	return &storeJob{shared: s, number: s.jobs, timeout: timeout}, nil
}

type storeJob struct {
	shared        *sharedStore
	number, round int
	timeout       time.Duration
}

func (j *storeJob) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	s := j.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	bounded, cancel := withTimeout(ctx, j.timeout, "some ranks did not arrive, and "+s.name+" does not tell which")
	defer cancel()
	j.round++
	key := fmt.Sprintf("yonder-%d-%d", j.number, j.round)
	var cards [][]byte
	cards, s.err = s.allgather(bounded, key, card)
	if s.err != nil && bounded.Err() != nil && s.store.showsEarlyPuts() {
		if missing := s.missing(ctx, key); ctx.Err() == nil && len(missing) > 0 {
			s.err = pmi.Late(missing, j.timeout)
		}
	}
	return cards, s.err
}

// missing asks for every rank's card, and lists those that do not come soon.
func (s *sharedStore) missing(ctx context.Context, key string) (ranks []int) {
	const mostThreads = 4096 // a get that waits holds one
	if s.size > mostThreads {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	errs := make([]error, s.size)
	var asking sync.WaitGroup
	for rank := range errs {
		asking.Go(func() { _, errs[rank] = s.store.get(ctx, rank, key) })
	}
	asking.Wait()
	return failedRanks(errs)
}

func failedRanks(errs []error) (ranks []int) {
	for rank, err := range errs {
		if err != nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (s *sharedStore) allgather(ctx context.Context, key string, card []byte) ([][]byte, error) {
	if err := s.store.put(ctx, key, card); err != nil {
		return nil, fmt.Errorf("%s put: %w", s.name, err)
	}
	if err := s.store.fence(ctx); err != nil {
		return nil, err
	}
	cards := make([][]byte, s.size)
	for rank := range cards {
		var err error
		if cards[rank], err = s.store.get(ctx, rank, key); err != nil {
			return nil, fmt.Errorf("%s get of the card of rank %d: %w", s.name, rank, err)
		}
	}
	return cards, nil
}

func (j *storeJob) leave() error {
	s := j.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open--; s.open > 0 || s.err != nil {
		return nil
	}
	s.err = fmt.Errorf("under %s a process cannot join again once it has closed its last job: "+
		"keep one job open meanwhile, or start the program with yonder run", s.name)
	return s.store.finalize()
}
