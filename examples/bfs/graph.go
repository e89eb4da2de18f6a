package main

// A graph's edges are a hash of their source, so that no rank stores them.
type graph struct {
	vertices, degree int
}

const unreached = -1

func (g graph) neighbour(v uint32, edge int) uint32 {
	x := (uint64(v)<<32 | uint64(edge+1)) * 0x9e3779b97f4a7c15
	x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
	return uint32(x >> 32 % uint64(g.vertices))
}

// depths searches from vertex 0 on one goroutine.
func (g graph) depths() []int32 {
	depths := make([]int32, g.vertices)
	for v := 1; v < len(depths); v++ {
		depths[v] = unreached
	}
	for queue := []uint32{0}; len(queue) > 0; queue = queue[1:] {
		for edge := range g.degree {
			if w := g.neighbour(queue[0], edge); depths[w] == unreached {
				depths[w] = depths[queue[0]] + 1
				queue = append(queue, w)
			}
		}
	}
	return depths
}
