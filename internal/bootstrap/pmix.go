package bootstrap

import (
	"context"
	"errors"
)

func openPMIx(context.Context) (joiner, error) {
	return nil, errors.New("this launcher speaks PMIx: use srun --mpi=pmi2, mpiexec.hydra or yonder run")
}
