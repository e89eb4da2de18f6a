package bootstrap

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// maxUnproven bounds the connections that have yet to prove the secret. Beyond it the oldest is dropped, so strangers
// can neither use up our descriptors nor keep a rank out by sitting still. A rank that is dropped tries again.
const maxUnproven = 256

// A door is rank 0's listener. It lets through only connections that have proved the secret.
type door struct {
	listener net.Listener
	key      []byte
	arrivals chan arrival
	shut     chan struct{}
	running  sync.WaitGroup

	wrongSecrets atomic.Int64
	trouble      atomic.Pointer[error] // the last failure to accept

	mu       sync.Mutex
	unproven list.List // of net.Conn, oldest first
}

type arrival struct {
	hello
	conn net.Conn
}

func openDoor(ctx context.Context, root string, key []byte) (*door, error) {
	listener, err := listen(ctx, root)
	if err != nil {
		return nil, fmt.Errorf("rank 0 cannot listen at YONDER_ROOT: %w", err)
	}
	d := &door{listener: listener, key: key, arrivals: make(chan arrival), shut: make(chan struct{})}
	d.running.Go(d.accept)
	return d, nil
}

// listen binds the address itself where it can. A name may mean loopback here and something else to the other ranks,
// and an address may be a service's that is forwarded to us: for those it binds every interface.
func listen(ctx context.Context, root string) (net.Listener, error) {
	var config net.ListenConfig
	host, port, err := net.SplitHostPort(root)
	if err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		if listener, err := config.Listen(ctx, "tcp", root); !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return listener, err
		}
	}
	return config.Listen(ctx, "tcp", ":"+port)
}

func (d *door) accept() {
	for {
		conn, err := d.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			d.dropUnproven(0)
			return
		} else if err != nil {
			d.trouble.Store(&err)
			d.dropUnproven(maxUnproven / 8) // in case descriptors are short
			time.Sleep(10 * time.Millisecond)
			continue
		}
		d.dropUnproven(maxUnproven - 1)
		d.mu.Lock()
		entry := d.unproven.PushBack(conn)
		d.mu.Unlock()
		d.running.Go(func() { d.examine(conn, entry) })
	}
}

func (d *door) dropUnproven(keep int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.unproven.Len() > keep {
		oldest := d.unproven.Front()
		_ = d.unproven.Remove(oldest).(net.Conn).Close() // nothing of ours was on it
		oldest.Value = nil
	}
}

func (d *door) examine(conn net.Conn, entry *list.Element) {
	h, err := challenge(conn, d.key)
	d.mu.Lock()
	dropped := d.unproven.Remove(entry) == nil
	d.mu.Unlock()
	if errors.Is(err, errWrongSecret) {
		d.wrongSecrets.Add(1)
	} else if err == nil && !dropped {
		select {
		case d.arrivals <- arrival{h, conn}:
			return
		case <-d.shut:
		}
	}
	_ = conn.Close() // nothing of ours was on it
}

// explain adds what the door has seen to the news that ranks are missing.
func (d *door) explain(late error) error {
	if n := d.wrongSecrets.Load(); n > 0 {
		late = fmt.Errorf("%w; connections refused for a wrong YONDER_SECRET: %d", late, n)
	}
	if err := d.trouble.Load(); err != nil {
		late = fmt.Errorf("%w; %w", late, *err)
	}
	return late
}

func (d *door) close() {
	close(d.shut)
	_ = d.listener.Close() // it is of no more use either way
	d.running.Wait()
}
