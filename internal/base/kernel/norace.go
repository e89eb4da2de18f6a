//go:build !race

package kernel

func raceRead(*byte, int)  {}
func raceWrite(*byte, int) {}
