package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/yonder-hpc/yonder/internal/launch/survey"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

type report struct {
	machines [][]int // their ranks
	charts   []chart // by rank
	advice   string  // why a fast network is not used
}

func (r report) write(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "machine\tranks\tprocessors\tmemory\tsystem\tyonder")
	for _, ranks := range r.machines {
		c := r.charts[ranks[0]]
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", r.name(ranks[0]), stuck.Ranges(ranks), stuck.Ranges(r.processors(ranks)),
			memory.Size(c.Memory), c.System, c.Version)
	}

	var failure error
	fmt.Fprintln(w, "\nfrom\tto\ttransport\tprovider\tinterface\tencryption\tlatency\tbandwidth")
	for _, l := range r.links() {
		encryption, figures := "none", fmt.Sprintf("%.2f µs\t%.2f GB/s", float64(l.Latency)/float64(time.Microsecond), l.bandwidth())
		if l.Encrypted {
			encryption = "TLS 1.3"
		}
		if l.Failure != "" {
			figures, failure = "failed\t-", errors.New("not every machine reaches every other")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.name(l.From), r.name(l.To), l.Transport,
			cmp.Or(l.Provider, "-"), cmp.Or(l.Interface, "-"), encryption, figures)
	}
	if len(r.machines) > everyPairUpTo {
		fmt.Fprintf(w, "With more than %d machines, each is paired only with the next.\n", everyPairUpTo)
	}

	troubles := r.troubles()
	if troubles == nil {
		fmt.Fprintln(w, "\nNothing was found that would hurt.")
	}
	for _, t := range troubles {
		fmt.Fprintf(w, "\n%s\n  Remedy: %s\n", t.What, t.Remedy)
	}
	return errors.Join(w.Flush(), failure)
}

func (l link) bandwidth() float64 { return longMessage / float64(max(l.Long, 1)) }

func (r report) links() (all []link) {
	for _, c := range r.charts {
		all = append(all, c.Links...)
	}
	slices.SortFunc(all, func(a, b link) int { return cmp.Or(a.From-b.From, a.To-b.To) })
	return all
}

func (r report) machine(rank int) int {
	return slices.IndexFunc(r.machines, func(ranks []int) bool { return slices.Contains(ranks, rank) })
}

// name is that of a rank's machine. Containers may share one, and are then numbered.
func (r report) name(rank int) string {
	m := r.machine(rank)
	name := r.charts[r.machines[m][0]].Host
	if slices.ContainsFunc(r.machines[:m], func(ranks []int) bool { return r.charts[ranks[0]].Host == name }) {
		return fmt.Sprintf("%s#%d", name, m)
	}
	return name
}

// processors returns those that any of the ranks may run on.
func (r report) processors(ranks []int) (all []int) {
	for _, rank := range ranks {
		all = append(all, r.charts[rank].Processors...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (r report) troubles() (all []survey.Trouble) {
	if r.advice != "" {
		all = append(all, survey.Trouble{What: r.advice, Remedy: "mend that cause; yonder info on that machine shows what libfabric offers"})
	}
	if other := slices.IndexFunc(r.charts, func(c chart) bool { return c.Version != r.charts[0].Version }); other >= 0 {
		all = append(all, survey.Trouble{
			What:   fmt.Sprintf("%s has yonder %s, but %s has %s", r.name(other), r.charts[other].Version, r.name(0), r.charts[0].Version),
			Remedy: "install one build on every machine",
		})
	}
	return slices.Concat(all, r.linkTroubles(), r.machineTroubles())
}

func (r report) linkTroubles() (all []survey.Trouble) {
	const remedy = "check that network and its firewall, or pick another with YONDER_INTERFACE"
	far := slices.DeleteFunc(r.links(), func(l link) bool { return r.machine(l.From) == r.machine(l.To) })
	slices.SortStableFunc(far, func(a, b link) int { return cmp.Compare(a.Long, b.Long) })
	for _, l := range far {
		pair := r.name(l.From) + " to " + r.name(l.To)
		if usual := far[(len(far)-1)/2]; l.Failure != "" {
			all = append(all, survey.Trouble{What: pair + ": " + l.Failure, Remedy: remedy})
		} else if usual.Failure == "" && l.Long > 4*usual.Long {
			all = append(all, survey.Trouble{What: pair + " has under a quarter of the other links' bandwidth", Remedy: remedy})
		}
	}
	if slices.ContainsFunc(far, func(l link) bool { return l.Transport == "tcp" && !l.Encrypted && l.Failure == "" }) {
		all = append(all, survey.Trouble{What: "TCP between machines is not encrypted", Remedy: "unset YONDER_ENCRYPT, unless you trust the network"})
	}
	return all
}

// machineTroubles says each once, with all the machines that have it.
func (r report) machineTroubles() (all []survey.Trouble) {
	where := map[survey.Trouble][]string{}
	for _, ranks := range r.machines {
		p := r.charts[ranks[0]].Process
		p.Processors = r.processors(ranks)
		for _, t := range p.Troubles(len(ranks), len(r.charts)) {
			if where[t] == nil {
				all = append(all, t)
			}
			where[t] = append(where[t], r.name(ranks[0]))
		}
	}
	for i, t := range all {
		names := strings.Join(where[t], ", ")
		if len(where[t]) == len(r.machines) && len(r.machines) > 1 {
			names = "every machine"
		}
		all[i].What = names + ": " + t.What
	}
	return all
}
