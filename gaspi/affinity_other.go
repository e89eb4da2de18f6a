//go:build !linux

package gaspi

import "errors"

var errNoAffinity = errors.New("affinity needs Linux")

func affinity() ([]int, error) { return nil, errNoAffinity }
func bindToNode(int) error     { return errNoAffinity }
