// Kmers counts the substrings of k bases in a FASTA or FASTQ file, which may be gzipped, or else in generated reads. Each
// rank reads its share, and pushes each k-mer through a mailbox to the rank that counts it. Only the given strand counts,
// and no k-mer that holds a letter other than A, C, G or T. It checks the counts against what was read.
//
//	yonder run -n 4 ./examples/kmers -k 21 reads.fastq.gz
//	yonder run -n 4 ./examples/kmers -reads 100000
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"math/bits"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/yonder-hpc/yonder"
)

func main() {
	k := flag.Int("k", 21, "bases in a k-mer, from 1 to 32")
	reads := flag.Int("reads", 100_000, "reads to generate if no file is named")
	flag.Parse()
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if flag.NArg() > 1 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(1))
		}
		return kmers(ctx, world, *k, flag.Arg(0), *reads, os.Stdout)
	})
}

// A summary is of one rank's work, or of all.
type summary struct {
	Read, Counted tally
	Distinct      int
	Top           string // the commonest k-mer
	TopCount      int
}

// A tally is equal for two collections of k-mers if they are.
type tally struct {
	Number int
	Hashes uint64
}

func (t *tally) add(number int, hashes uint64) { t.Number, t.Hashes = t.Number+number, t.Hashes+hashes }

func kmers(ctx context.Context, world *yonder.Group, k int, file string, reads int, out io.Writer) error {
	if k < 1 || k > 32 || reads < 0 {
		return fmt.Errorf("-k must be from 1 to 32, and -reads at least 0")
	}
	counts := map[uint64]int{}
	box, err := yonder.NewMailbox(ctx, world, func(_ int, kmers []uint64) error {
		for _, kmer := range kmers {
			counts[kmer]++
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer box.Free()

	var mine summary
	w := &window{k: k, emit: func(kmer uint64) error {
		mine.Read.add(1, hash(kmer))
		owner, _ := bits.Mul64(hash(kmer), uint64(world.Size()))
		return box.Push(ctx, int(owner), kmer)
	}}
	if file == "" {
		err = generate(world, reads, w)
	} else if err = readShare(ctx, world, file, w); err != nil {
		err = fmt.Errorf("%s: %w", file, err)
	}
	if err != nil {
		return err
	}
	if err := world.Drain(ctx); err != nil {
		return err
	}

	top := uint64(0)
	for kmer, n := range counts {
		if mine.Counted.add(n, uint64(n)*hash(kmer)); n > mine.TopCount || n == mine.TopCount && kmer < top {
			top, mine.TopCount = kmer, n
		}
	}
	mine.Distinct, mine.Top = len(counts), w.spell(top)
	all, err := yonder.GatherValues(ctx, world, 0, mine)
	if err != nil || world.Rank() != 0 {
		return err
	}
	return report(all, out)
}

func report(all []summary, out io.Writer) error {
	var sum summary
	for _, s := range all {
		sum.Read.add(s.Read.Number, s.Read.Hashes)
		sum.Counted.add(s.Counted.Number, s.Counted.Hashes)
		sum.Distinct += s.Distinct
	}
	if sum.Read != sum.Counted {
		return fmt.Errorf("the k-mers read come to %+v, but those counted to %+v", sum.Read, sum.Counted)
	}
	fmt.Fprintf(out, "%d k-mers, %d distinct", sum.Read.Number, sum.Distinct)
	top := slices.MinFunc(all, func(a, b summary) int { return cmp.Or(b.TopCount-a.TopCount, cmp.Compare(a.Top, b.Top)) })
	if top.TopCount > 0 {
		fmt.Fprintf(out, "; the commonest is %s, %d times", top.Top, top.TopCount)
	}
	_, err := fmt.Fprintln(out, ": verified")
	return err
}

func hash(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	return (x ^ x>>32) * 0xbf58476d1ce4e5b9
}

// generate cuts this rank's share of some reads from a random genome, which they cover about ten times.
func generate(world *yonder.Group, reads int, w *window) error {
	read := make([]byte, 100)
	for i := world.Rank(); i < reads; i += world.Size() {
		start := rand.New(rand.NewPCG(uint64(i), 0)).IntN(reads * len(read) / 10)
		for j := range read {
			read[j] = bases[hash(uint64(start+j))>>62]
		}
		w.restart()
		if err := w.slide(read); err != nil {
			return err
		}
	}
	return nil
}

const bases = "ACGT"

// codes is one more than a base's two bits, and zero for any other letter.
var codes = [256]byte{'A': 1, 'C': 2, 'G': 3, 'T': 4, 'a': 1, 'c': 2, 'g': 3, 't': 4}

// A window slides along a sequence, and emits each k-mer.
type window struct {
	k, filled int
	kmer      uint64
	emit      func(kmer uint64) error
}

func (w *window) restart() { w.filled = 0 }

func (w *window) slide(letters []byte) error {
	for _, letter := range letters {
		if codes[letter] == 0 {
			w.restart()
			continue
		}
		w.kmer = (w.kmer<<2 | uint64(codes[letter]-1)) & (1<<(2*w.k) - 1)
		if w.filled++; w.filled >= w.k {
			if err := w.emit(w.kmer); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *window) spell(kmer uint64) string {
	letters := make([]byte, w.k)
	for i := range letters {
		letters[i] = bases[kmer>>(2*(w.k-1-i))&3]
	}
	return string(letters)
}
