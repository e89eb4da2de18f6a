package value

import "reflect"

// A graph is the nodes of one value, and which of them refers to which.
type graph struct {
	nodes  []node
	done   int   // the nodes whose elements have been begun
	links  []int // the nodes referred to, grouped by the node that refers
	shared bool
}

type node struct {
	plan      *plan
	value     reflect.Value
	length    int
	firstLink int
}

func (g *graph) add(n node) {
	g.links = append(g.links, len(g.nodes))
	g.nodes = append(g.nodes, n)
}

// link records one more reference to node i.
func (g *graph) link(i int) { g.links, g.shared = append(g.links, i), true }

// next returns a node whose elements are due.
func (g *graph) next() (node, bool) {
	if g.done == len(g.nodes) {
		return node{}, false
	}
	g.nodes[g.done].firstLink = len(g.links)
	g.done++
	return g.nodes[g.done-1], true
}

// cyclic takes away nodes that nothing refers to for as long as it can. Any that remain are on a cycle, or behind one.
func (g *graph) cyclic() bool {
	if !g.shared {
		return false
	}
	references := make([]int, len(g.nodes))
	for _, i := range g.links {
		references[i]++
	}
	var removed []int
	cut := func(links []int) {
		for _, i := range links {
			if references[i]--; references[i] == 0 {
				removed = append(removed, i)
			}
		}
	}
	cut(g.links[:g.nodes[0].firstLink])
	for k := 0; k < len(removed); k++ {
		i, end := removed[k], len(g.links)
		if i+1 < len(g.nodes) {
			end = g.nodes[i+1].firstLink
		}
		cut(g.links[g.nodes[i].firstLink:end])
	}
	return len(removed) < len(g.nodes)
}
