package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yonder-hpc/yonder/internal/base/gate"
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
	join := sync.OnceValues(func() (Session, error) { return p.join(ctx, Hooks{}, timeout) })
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
	_, err := plainRank(root, 1, 2).join(t.Context(), Hooks{}, 20*time.Millisecond)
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

	_, err := plain{rank: 1, size: 3, root: root, key: []byte("wrong")}.join(t.Context(), Hooks{}, patient)
	wantError(t, err, "another YONDER_SECRET")
	_, err = plainRank(root, 1, 4).join(t.Context(), Hooks{}, patient)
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

type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return io.MultiWriter(&r.sent, r.Conn).Write(p) }

func TestPlainIgnoresStrangers(t *testing.T) {
	root := freeRoot(t)
	one := plainRank(root, 1, 3)
	zero := plainRank(root, 0, 3).startJoining(t.Context(), patient)

	// A first try of rank 1 dies after its handshake, which a stranger has recorded.
	first := &recorder{Conn: dial(t, root)}
	if err := errors.Join(introduce(first, one.key, hello{Rank: 1, Size: 3, Left: patient}, patient), first.Close()); err != nil {
		t.Fatal(err)
	}
	for _, junk := range [][]byte{first.sent.Bytes(), bytes.Repeat([]byte{0xff}, first.sent.Len())} {
		conn := dial(t, root)
		if _, err := conn.Write(junk); err != nil {
			t.Fatal(err)
		}
		heard, err := io.ReadAll(conn)
		if err != nil || len(heard) != len(banner)+2*nonceSize || !bytes.HasSuffix(heard, make([]byte, nonceSize)) {
			t.Errorf("a stranger got more than a challenge and a refusal: %q, %v", heard, err)
		}
	}

	oldest := dial(t, root)
	for range gate.Seats + 10 {
		dial(t, root)
	}
	if err := oldest.SetDeadline(time.Now().Add(handshakeTime / 2)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(oldest); err != nil {
		t.Errorf("the oldest silent connection is kept: %v", err)
	}
	checkJob(t, mustJoin(t, zero, one.startJoining(t.Context(), patient), plainRank(root, 2, 3).startJoining(t.Context(), patient)))
}

func TestMemberRefusesAFalseRoot(t *testing.T) {
	padding := strings.Repeat(".", 200)
	for says, want := range map[string]string{
		"yonder root 7\n":    `rank 0 speaks version "7"`,
		"220 mail ready\r\n": `another service has that port: it says "220 mail ready\r"`,
		banner:               "another YONDER_SECRET",
	} {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		go func() { _, _ = io.WriteString(theirs, says+padding) }()
		wantError(t, errors.Join(introduce(ours, []byte("key"), hello{}, patient), ours.Close()), want)
	}
}
