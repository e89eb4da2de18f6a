package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

const k = 5

func randomText(r *rand.Rand, letters string, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = letters[r.IntN(len(letters))]
	}
	return string(text)
}

func wrap(text string, width int) string {
	return string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), width)), []byte("\n")))
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text) // A buffer takes any write.
	_ = w.Close()
	return b.String()
}

// sample returns the same reads as FASTA and as FASTQ, and what counting them must print.
func sample(width int) (fasta, fastq, want string) {
	r, counts, total := rand.New(rand.NewPCG(1, 2)), map[string]int{}, 0
	for i, length := range []int{900, 0, 3, 5, 40, 100, 100, 61, 7, 300, 12} {
		read := randomText(r, "ACGTACGTACGTacgtN", length)
		fasta += fmt.Sprintf(">read %d ACGTACGT\n%s\n", i, wrap(read, width))
		fastq += fmt.Sprintf("@read %d\n%s\n+\n%s\n", i, wrap(read, width), wrap(randomText(r, "@@+>ACI#", length), width))
		for j := 0; j+k <= length; j++ {
			if kmer := strings.ToUpper(read[j : j+k]); !strings.Contains(kmer, "N") {
				counts[kmer]++
				total++
			}
		}
	}
	top := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
	return fasta, fastq, fmt.Sprintf("%d k-mers, %d distinct; the commonest is %s, %d times: verified\n", total, len(counts), top, counts[top])
}

func save(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "reads")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestEveryFormOfAFileCountsAlike(t *testing.T) {
	var files []string
	var want string
	for _, width := range []int{3, 60, 1000} {
		var fasta, fastq string
		fasta, fastq, want = sample(width)
		for _, text := range []string{fasta, fastq} {
			files = append(files, save(t, text), save(t, zipped(text)), save(t, "\uFEFF"+strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n")))
		}
	}
	for _, ranks := range []int{1, 2, 5, 17} {
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
			for i, file := range files {
				var out strings.Builder
				if err := kmers(ctx, world, k, file, 0, &out); err != nil {
					return err
				} else if world.Rank() == 0 && out.String() != want {
					t.Errorf("file %d on %d ranks gave %q, want %q", i, ranks, &out, want)
				}
			}
			return nil
		})
	}
}

func TestGeneratedReadsCountAlikeOnAnyRanks(t *testing.T) {
	var outs [2]strings.Builder
	for i, ranks := range []int{1, 5} {
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error { return kmers(ctx, world, 32, "", 200, &outs[i]) })
	}
	if outs[0].String() != outs[1].String() || !strings.HasPrefix(outs[0].String(), "13800 k-mers") {
		t.Errorf("got %q and %q", &outs[0], &outs[1])
	}
}

func TestABadFileIsAnErrorThatNamesThePlace(t *testing.T) {
	fasta, fastq, _ := sample(1000)
	last := fmt.Sprintf("cut off in the record at byte %d", strings.Index(fastq, "@read 10"))
	for content, want := range map[string]string{
		fastq[:len(fastq)-2]:  last,
		fastq[:len(fastq)-16]: last,
		fasta + ">read":       fmt.Sprintf("cut off in the record at byte %d", len(fasta)),
		zipped(fasta)[:500]:   "cut off after",
		zipped(fasta)[:12]:    "cut off after 0 bytes",
		"@a\nACGT\n+\nIIIII":  "the record at byte 0 has 4 bases and 5 qualities",
		"ACGT\n":              "neither FASTA nor FASTQ",
	} {
		file := save(t, content)
		var mu sync.Mutex
		var all error
		yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
			err := kmers(ctx, world, k, file, 0, io.Discard)
			mu.Lock()
			defer mu.Unlock()
			all = errors.Join(all, err)
			yondertest.Kill(world)
			return nil
		})
		if !strings.Contains(fmt.Sprint(all), want) {
			t.Errorf("got %v, want it to say %q", all, want)
		}
	}
}

func TestALostKmerFailsTheCheck(t *testing.T) {
	if report([]summary{{Read: tally{1, hash(1)}, Counted: tally{1, hash(2)}}}, io.Discard) == nil {
		t.Error("the check passed")
	}
}
