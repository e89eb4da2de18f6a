//go:build !cgo || !linux || nopmix

package bootstrap

import (
	"context"
	"errors"
	"fmt"
)

// ProbePMIx returns the version of the PMIx library that this program would use.
func ProbePMIx() (string, error) {
	return "", errors.New("this program was built without PMIx, which needs Linux, cgo (a C compiler) and no nopmix tag")
}

func openPMIx(context.Context) (joiner, error) {
	_, err := ProbePMIx()
	return nil, fmt.Errorf("the launcher speaks PMIx, but %w: rebuild it with CGO_ENABLED=1, or %s", err, withoutPMIx)
}
