//go:build !linux

package join

import "os"

func hostIdentity() string {
	name, _ := os.Hostname()
	return name
}

func allowedCores() string { return countedCores() }

func admitSiblings() {}
