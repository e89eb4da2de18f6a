package lci

import (
	"context"
	"fmt"
)

// A Graph is a completion object that runs each of its nodes once all those before it have finished.
type Graph struct {
	awaited
	then       Comp
	start, end Node
	nodes      []*Node
	checked    bool // since the last edge was added

	running, finished bool
	failure           error
	active            int     // nodes that have been reached and have not passed their edges
	ready             []*Node // finished, with edges yet to pass
	driving           bool    // some goroutine is working through those
}

// GraphAttr configures a graph.
type GraphAttr struct {
	// Comp, if set, is signalled when the graph has finished and freed itself.
	Comp Comp
	// UserContext is the value of the end node, and comes back in the graph's status.
	UserContext any
}

// A NodeFunc does a node's work. If it answers posted, the node finishes at MarkComplete, or at a signal to the graph
// whose UserContext is the node. An error or retry fails the graph, once the nodes under way have finished.
type NodeFunc func(value any) (Status, error)

// An EdgeFunc runs after its source has finished with that status, and before its destination runs.
type EdgeFunc func(status Status, srcValue, dstValue any)

// NodeOptions are the optional arguments of AddNode.
type NodeOptions struct {
	Value any
	// Free gets the value when the graph is freed.
	Free func(value any)
}

// A Node is one step of a graph.
type Node struct {
	graph    *Graph
	fn       NodeFunc
	options  NodeOptions
	edges    []edge
	incoming int

	awaiting int // edges
	underWay bool
	status   Status
}

type edge struct {
	to *Node
	fn EdgeFunc
}

// AllocGraph (alloc_graph) makes a graph that has only its start and its end.
func (rt *Runtime) AllocGraph(attr *GraphAttr) (*Graph, error) {
	a := given(attr)
	g := &Graph{then: a.Comp}
	if err := g.init(rt, &CompAttr{UserContext: a.UserContext}); err != nil {
		return nil, err
	}
	g.start.graph, g.end.graph, g.end.options.Value = g, g, a.UserContext
	g.nodes = []*Node{&g.start, &g.end}
	return g, nil
}

// StartNode returns LCI's GRAPH_START.
func (g *Graph) StartNode() *Node { return &g.start }

// EndNode returns LCI's GRAPH_END.
func (g *Graph) EndNode() *Node { return &g.end }

func (g *Graph) idle() error {
	switch {
	case g.freed.Load():
		return errCompFreed
	case g.running:
		return invalid("the graph is running")
	}
	return nil
}

// AddNode (graph_add_node) adds a node. With a nil fn it finishes as soon as it is reached.
func (g *Graph) AddNode(fn NodeFunc, opt *NodeOptions) (*Node, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.idle(); err != nil {
		return nil, err
	}
	n := &Node{graph: g, fn: fn, options: given(opt)}
	g.nodes, g.checked = append(g.nodes, n), false
	return n, nil
}

// AddEdge (graph_add_edge) has dst wait for src. fn may be nil.
func (g *Graph) AddEdge(src, dst *Node, fn EdgeFunc) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch err := g.idle(); {
	case err != nil:
		return err
	case src == nil || dst == nil || src.graph != g || dst.graph != g:
		return invalid("an edge needs two nodes of its graph")
	case src == &g.end || dst == &g.start:
		return invalid("no edge leaves the end or enters the start")
	}
	src.edges, g.checked = append(src.edges, edge{dst, fn}), false
	dst.incoming++
	return nil
}

// Start (graph_start) runs the graph as far as it goes without waiting. A graph that has finished may be started again.
func (g *Graph) Start() error {
	g.mu.Lock()
	err := g.idle()
	if err == nil && !g.checked {
		err = g.check()
	}
	if err != nil {
		g.mu.Unlock()
		return err
	}
	g.rearm()
	g.checked, g.running, g.finished, g.failure, g.active = true, true, false, nil, 1
	g.ready = append(g.ready, &g.start)
	return g.driveAndUnlock()
}

func (g *Graph) rearm() {
	for _, n := range g.nodes {
		n.awaiting = n.incoming
	}
}

// check refuses a graph that could never finish.
func (g *Graph) check() error {
	g.rearm()
	reached := []*Node{&g.start}
	for i := 0; i < len(reached); i++ {
		for _, e := range reached[i].edges {
			if e.to.awaiting--; e.to.awaiting == 0 {
				reached = append(reached, e.to)
			}
		}
	}
	if len(reached) < len(g.nodes) {
		return invalid("%d of the graph's nodes, counting its end, lie on a cycle or cannot be reached", len(g.nodes)-len(reached))
	}
	return nil
}

// MarkComplete (graph_node_mark_complete) finishes a node that is under way, and runs what that lets run.
func (n *Node) MarkComplete(status Status) error {
	g := n.graph
	g.mu.Lock()
	if !n.underWay {
		g.mu.Unlock()
		return invalid("the node is not under way")
	}
	n.finish(status)
	return g.driveAndUnlock()
}

// Signal is MarkComplete of the node that is the status's UserContext.
func (g *Graph) Signal(status Status) error {
	n, ok := status.UserContext.(*Node)
	if !ok || n == nil || n.graph != g {
		return invalid("a signal to a graph needs one of its nodes as UserContext")
	}
	return n.MarkComplete(status)
}

func (n *Node) finish(status Status) {
	g := n.graph
	n.underWay, n.status = false, status
	if g.failure == nil && status.Err != nil {
		g.failure = fmt.Errorf("a node of a graph: %w", status.Err)
	}
	g.ready = append(g.ready, n)
}

// driveAndUnlock passes the edges of finished nodes. One goroutine does so at a time and in a loop, so
// that a graph's functions never run at once, and a long chain needs no stack.
func (g *Graph) driveAndUnlock() error {
	if g.driving {
		g.mu.Unlock()
		return nil
	}
	g.driving = true
	for i := 0; i < len(g.ready); i++ {
		for _, e := range g.ready[i].edges {
			if g.failure == nil {
				g.pass(g.ready[i], e)
			}
		}
		g.active--
	}
	g.driving, g.ready = false, g.ready[:0]
	if g.active > 0 {
		g.mu.Unlock()
		return nil
	}
	g.running, g.finished = false, true
	status := g.status()
	g.dismissAndUnlock(nil)
	if isNull(g.then) {
		return nil
	}
	_ = g.Free() // unless its user just has
	return g.then.Signal(status)
}

func (g *Graph) pass(from *Node, e edge) {
	n := e.to
	if e.fn != nil {
		g.mu.Unlock()
		e.fn(from.status, from.options.Value, n.options.Value)
		g.mu.Lock()
	}
	if n.awaiting--; n.awaiting > 0 {
		return
	}
	g.active++
	n.underWay = true
	var status Status
	if n.fn != nil {
		g.mu.Unlock()
		var err error
		if status, err = n.fn(n.options.Value); err != nil {
			status = Status{Err: err}
		} else if status.IsRetry() {
			status = Status{Err: invalid("it answered %v; post with NoRetry", status.Code)}
		}
		g.mu.Lock()
	}
	if n.underWay && !status.IsPosted() {
		n.finish(status)
	}
}

func (g *Graph) status() Status {
	if !g.finished {
		return Status{Code: Retry}
	}
	return Status{UserContext: g.attr.UserContext, Err: g.failure}
}

// Test (graph_test) answers done if every node has finished since Start, or the graph has failed, and retry otherwise.
func (g *Graph) Test() (Status, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.freed.Load() {
		return Status{Code: Retry}, errCompFreed
	}
	return g.status(), g.failure
}

// Wait makes progress until Test answers done. It is for a graph without a Comp.
func (g *Graph) Wait(ctx context.Context, opt *WaitOptions) (Status, error) {
	status := Status{Code: Retry}
	err := g.until(ctx, opt, 0, phrase("a graph"), func() bool {
		status = g.status()
		return g.finished
	})
	if err != nil {
		return status, err
	}
	return status, status.Err
}

// Free frees a graph that is not running, and its nodes' values.
func (g *Graph) Free() error {
	g.mu.Lock()
	if err := g.idle(); err != nil {
		g.mu.Unlock()
		return err
	}
	g.freed.Store(true)
	g.dismissAndUnlock(errCompFreed)
	for _, n := range g.nodes {
		if n.options.Free != nil {
			n.options.Free(n.options.Value)
		}
	}
	return nil
}
