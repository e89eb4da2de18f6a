package simnet

import (
	"errors"
	"slices"
	"time"
)

var (
	errTimedOut = errors.New("the connection timed out")
	errReset    = errors.New("it dropped the connection")
)

type cut struct {
	blocks func(from, to int) bool
	healed bool
}

// Cut holds up what one rank sends another wherever blocks says so, until heal is called. A connection needs both
// directions, so each of its ends gives up after about Config.Timeout.
func (n *Network) Cut(blocks func(from, to int) bool) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := &cut{blocks: blocks}
	n.cuts = append(n.cuts, c)
	n.eachPipe(c.threaten)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		c.healed = true
		n.cuts = slices.DeleteFunc(n.cuts, func(other *cut) bool { return other == c })
		n.eachPipe(func(p *pipe) {
			p.connecting = p.connecting && p.isCut()
			for _, kind := range p.stalled {
				p.schedule(kind)
			}
			p.stalled = nil
		})
	}
}

func (n *Network) eachPipe(f func(*pipe)) {
	for i := range n.ranks {
		for _, p := range n.ranks[i].hearers {
			f(p)
		}
	}
}

func (c *cut) covers(p *pipe) bool {
	return p.medium != SharedMemory && c.blocks(p.from.owner.rank, p.to.owner.rank)
}

func (p *pipe) isCut() bool {
	return slices.ContainsFunc(p.net.cuts, func(c *cut) bool { return c.covers(p) || p.connecting && c.covers(p.back) })
}

// threaten has p's receiver give the connection up if the cut lasts.
func (c *cut) threaten(p *pipe) {
	if !c.covers(p) && !c.covers(p.back) {
		return
	}
	n := p.net
	patience := n.cfg.Timeout + time.Duration(n.random.Int64N(int64(n.cfg.Timeout/8)+1))
	n.agenda.add(event{at: n.agenda.now + patience, act: func() *port {
		if c.healed || p.broken != nil {
			return nil
		}
		p.cutShort(true)
		p.back.cutShort(true)
		p.back.schedule(breaking)
		return p.breakOff(errTimedOut)
	}})
}
