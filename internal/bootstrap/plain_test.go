package bootstrap

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yonder-hpc/yonder/internal/base/gate"
	"github.com/yonder-hpc/yonder/internal/base/secure"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patient = time.Minute

// freeRoot finds a port below the range from which the kernel picks, so that no other test takes it meanwhile.
func freeRoot(t *testing.T) string {
	t.Helper()
	for port := 20000 + int(time.Now().UnixMicro()%10000); port < 32000; port++ {
		if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil && l.Close() == nil {
			return l.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

type joining func() (Session, error)

func (p plain) startJoining(ctx context.Context, timeout time.Duration) joining {
	join := sync.OnceValues(func() (Session, error) { return p.join(ctx, Hooks{}, Network{}, timeout) })
	go func() { _, _ = join() }() // the caller collects the result
	return join
}

func plainRank(root string, rank, size int) plain {
	return plain{rank: rank, size: size, root: root, key: []byte("the right secret")}
}

func mustJoin(t *testing.T, ranks ...joining) (sessions []Session) {
	t.Helper()
	for rank, join := range ranks {
		s, err := join()
		if err != nil {
			t.Fatalf("rank %d: %v", rank, err)
		}
		sessions = append(sessions, s)
	}
	return sessions
}

func joinPlain(t *testing.T, root string, size int, timeout time.Duration) []Session {
	t.Helper()
	ranks := make([]joining, size)
	for rank := size - 1; rank >= 0; rank-- {
		ranks[rank] = plainRank(root, rank, size).startJoining(t.Context(), timeout)
	}
	return mustJoin(t, ranks...)
}

func TestPlainJobsAtOnceAndInTurn(t *testing.T) {
	root := freeRoot(t)
	first, second := joinPlain(t, root, 5, patient), joinPlain(t, root, 5, patient)
	if bytes.Equal(checkJob(t, second), checkJob(t, first)) {
		t.Error("two jobs have one secret")
	}
	checkJob(t, joinPlain(t, root, 1, patient))
	checkJob(t, joinPlain(t, root, 40, patient))
}

func TestPlainNamesWhoNeverCame(t *testing.T) {
	root := freeRoot(t)
	_, err := plainRank(root, 1, 2).join(t.Context(), Hooks{}, Network{}, 20*time.Millisecond)
	wantError(t, err, "rank 0 did not arrive within 20ms")

	// Only the member is impatient, and still both learn who is missing.
	for _, join := range []joining{
		plainRank(root, 0, 5).startJoining(t.Context(), patient),
		plainRank(root, 2, 5).startJoining(t.Context(), time.Second),
	} {
		_, err := join()
		wantError(t, err, "ranks 1,3-4 did not arrive within 1s")
	}
}

func TestPlainNamesWhoLeft(t *testing.T) {
	sessions := joinPlain(t, freeRoot(t), 3, patient)
	if err := sessions[2].Close(); err != nil {
		t.Fatal(err)
	}
	for _, s := range sessions[:2] {
		_, err := s.Allgather(t.Context(), nil)
		wantError(t, errors.Join(err, s.Close()), "rank 2 has died or left")
	}
}

func TestPlainRefusesMisfits(t *testing.T) {
	root := freeRoot(t)
	zero := plainRank(root, 0, 3).startJoining(t.Context(), patient)

	_, err := plain{rank: 1, size: 3, root: root, key: []byte("wrong")}.join(t.Context(), Hooks{}, Network{}, patient)
	wantError(t, err, "another YONDER_SECRET")
	_, err = plainRank(root, 1, 4).join(t.Context(), Hooks{}, Network{}, patient)
	wantError(t, err, "rank 1 has YONDER_SIZE=4, but rank 0 has 3")

	// The handshake ends before the rank is seated, so either twin may be the one that is refused.
	twins := make(chan joining, 2)
	for range 2 {
		go func() {
			join := plainRank(root, 1, 3).startJoining(t.Context(), patient)
			_, _ = join()
			twins <- join
		}()
	}
	_, err = (<-twins)()
	wantError(t, err, "two processes have YONDER_RANK=1")
	two := plainRank(root, 2, 3).startJoining(t.Context(), patient)
	checkJob(t, mustJoin(t, zero, <-twins, two))
}

func dial(t *testing.T, root string) net.Conn {
	t.Helper()
	for deadline := time.Now().Add(patient); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", root); err == nil {
			t.Cleanup(func() { _ = conn.Close() })
			return conn
		}
	}
	t.Fatal("rank 0 does not listen")
	return nil
}

func TestPlainIgnoresStrangers(t *testing.T) {
	root := freeRoot(t)
	one := plainRank(root, 1, 3)
	zero := plainRank(root, 0, 3).startJoining(t.Context(), patient)
	one.identity, _ = secure.NewIdentity()

	// A first try of rank 1 dies after its handshake. A stranger has its proof, which is for that connection.
	first, err := one.introduce(dial(t, root), hello{Rank: 1, Size: 3, Left: patient}, patient)
	must(t, err)
	proof, _, err := one.proofs(first)
	must(t, errors.Join(err, first.Close()))
	conn := dial(t, root)
	must(t, rootProtocol.Expect(conn))
	stranger, err := one.identity.Call(conn, false)
	must(t, err)
	must(t, binary.Write(stranger, binary.LittleEndian, hello{Rank: 1, Size: 3, Left: patient, Proof: [32]byte(proof)}))
	if heard, err := io.ReadAll(stranger); !bytes.Equal(heard, make([]byte, len(proof))) {
		t.Errorf("a stranger got more than a refusal: %q, %v", heard, err)
	}

	oldest := dial(t, root)
	for range gate.Seats + 10 {
		dial(t, root)
	}
	must(t, oldest.SetDeadline(time.Now().Add(handshakeTime/2)))
	if _, err := io.ReadAll(oldest); err != nil {
		t.Errorf("the oldest silent connection is kept: %v", err)
	}
	checkJob(t, mustJoin(t, zero, one.startJoining(t.Context(), patient), plainRank(root, 2, 3).startJoining(t.Context(), patient)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMemberRefusesAFalseRoot(t *testing.T) {
	member := plainRank("", 1, 2)
	member.identity, _ = secure.NewIdentity()
	for want, root := range map[string]func(net.Conn){
		"version 1 of the root protocol":                            func(c net.Conn) { _, _ = io.WriteString(c, "yonder root 1\n") },
		`another service has that port: it says "220 mail ready\r"`: func(c net.Conn) { _, _ = io.WriteString(c, "220 mail ready\r\n") },
		"another YONDER_SECRET": func(c net.Conn) { // It echoes the member's own proof.
			var h hello
			if tls, err := member.identity.Answer(c, rootProtocol); err == nil && binary.Read(tls, binary.LittleEndian, &h) == nil {
				_, _ = tls.Write(h.Proof[:])
			}
		},
	} {
		ours, theirs := net.Pipe()
		go root(theirs)
		_, err := member.introduce(ours, hello{}, patient)
		wantError(t, errors.Join(err, ours.Close()), want)
	}
}

func TestRootListensOnTheInterface(t *testing.T) {
	_, port, _ := net.SplitHostPort(freeRoot(t))
	// The address is none of this host's, as a service's is that is forwarded to it.
	_, err := plainRank("192.0.2.99:"+port, 0, 2).join(t.Context(), Hooks{}, Network{Interface: "127.0.0.1"}, time.Millisecond)
	wantError(t, err, "rank 0 listens only at [127.0.0.1]")
}
