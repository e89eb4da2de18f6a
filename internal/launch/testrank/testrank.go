// Package testrank is a program for tests of launchers and start-up. Its arguments are steps, which it takes in order.
// A step such as "2:exit=7" is for one rank only.
package testrank

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

type program struct {
	rank  string
	ended chan []int
	open  []bootstrap.Session // steps apply to the last
}

// Main runs the program.
func Main() {
	p := program{rank: os.Getenv("PMI_RANK"), ended: make(chan []int, 8)}
	for _, step := range os.Args[1:] {
		if only, rest, ok := strings.Cut(step, ":"); ok && only != p.rank {
			continue
		} else if ok {
			step = rest
		}
		name, argument, _ := strings.Cut(step, "=")
		if err := p.take(name, argument); err != nil {
			fmt.Fprintf(os.Stderr, "rank %s: %s: %v\n", p.rank, name, err)
			os.Exit(1)
		}
	}
}

func (p *program) take(step, argument string) error {
	number, _ := strconv.Atoi(argument) // for the steps that take one
	switch step {
	case "join":
		return p.join(argument)
	case "gather":
		return gather(p.open[len(p.open)-1])
	case "close":
		last := p.open[len(p.open)-1]
		p.open = p.open[:len(p.open)-1]
		return last.Close()
	case "witness":
		bootstrap.Witness(p.open[0], number)
		return nil
	case "recover":
		bootstrap.Recovered(p.open[0], []int{number})
		return nil
	case "mourn":
		_, err := fmt.Println("ended:", <-p.ended)
		return err
	case "heir": // a child that keeps all of the rank's sockets open, as after fork
		cmd := exec.Command("sleep", "100")
		for fd := 3; fd < 64; fd++ {
			if _, err := pmi.SocketID(fd); err == nil {
				cmd.ExtraFiles = append(cmd.ExtraFiles, os.NewFile(uintptr(fd), ""))
			}
		}
		return cmd.Start()
	case "print":
		_, err := fmt.Printf("rank %d of %d\n", p.open[0].Rank(), p.open[0].Size())
		return err
	case "pid":
		_, err := fmt.Println("pid", os.Getpid())
		return err
	case "child":
		words := strings.Fields(argument)
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	case "lines":
		return p.writeLines(number)
	case "exit":
		os.Exit(number)
	case "kill":
		return errors.Join(syscall.Kill(os.Getpid(), syscall.SIGKILL), p.take("hang", ""))
	case "deaf":
		signal.Ignore(syscall.SIGTERM, syscall.SIGINT)
		return nil
	case "catch":
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, syscall.Signal(number))
		err := p.take("pid", "")
		fmt.Println("caught", <-caught)
		return err
	case "pause":
		time.Sleep(time.Duration(number) * time.Second)
		return nil
	case "hang":
		time.Sleep(5 * time.Minute)
		return errors.New("nobody ended this rank")
	}
	return errors.New("no such step")
}

// join takes the wait that the rank is to claim.
func (p *program) join(wait string) error {
	s, err := bootstrap.Join(context.Background(), bootstrap.Hooks{Ended: func(ranks []int) { p.ended <- ranks }, Waits: func() []stuck.Wait {
		if wait == "" {
			return nil
		}
		return []stuck.Wait{{What: wait, For: 31 * time.Second, Where: "solver.go:88"}}
	}}, bootstrap.Network{})
	if err == nil {
		p.open, p.rank = append(p.open, s), strconv.Itoa(s.Rank())
	}
	return err
}

// gather checks cards that are empty, cards that are longer than a PMI line, and the secret.
func gather(s bootstrap.Session) error {
	card := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank), ' ', '\n', 0}, rank%3*400) }
	cards, err := s.Allgather(context.Background(), card(s.Rank()))
	if err != nil {
		return err
	}
	secrets, err := s.Allgather(context.Background(), s.Secret())
	if err != nil {
		return err
	}
	for rank := range s.Size() {
		if !bytes.Equal(cards[rank], card(rank)) || len(s.Secret()) == 0 || !bytes.Equal(secrets[rank], s.Secret()) {
			return fmt.Errorf("the card or the secret of rank %d is wrong", rank)
		}
	}
	return nil
}

// writeLines writes lines of the rank's digit, the n-th of length 1000n, in pieces that ignore where lines end.
func (p *program) writeLines(count int) error {
	var text []byte
	for n := range count {
		text = append(append(text, strings.Repeat(p.rank, 1000*n)...), '\n')
	}
	for piece := range slices.Chunk(text, 777) {
		if _, err := os.Stdout.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
