# `make race-cg` runs examples/cg, and then its twin under Open MPI, on two ranks. The second run of each round is
# counted by --stats, which says how much of it was communication.
CG_SIZE ?= 96

.PHONY: race-cg
race-cg: ## race examples/cg against the same solver in C with MPI
	@$(MAKE) -s $(RACE_CACHE)/openmpi/bin/mpiexec
	@bin=$$(mktemp -d) && trap 'rm -rf "$$bin"' EXIT && mpi=$(RACE_CACHE)/openmpi && \
	go build -o "$$bin" ./cmd/yonder ./examples/cg && \
	$(CC) -O2 -Wall -Werror -I$$mpi/include -o "$$bin/twin" bench/cg/cg.c -L$$mpi/lib -Wl,-rpath,$$mpi/lib -lmpi -lm && \
	cd "$$bin" && for round in $$(seq $(ROUNDS)); do \
		for stats in false true; do rm -f cg.npy && ./yonder run -n 2 --stats=$$stats ./cg -size $(CG_SIZE) || exit; done; \
		unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' - $$mpi/bin/mpiexec --allow-run-as-root -n 2 \
			--bind-to core --mca pml ob1 --mca btl self,sm ./twin $(CG_SIZE) cg.raw || exit; \
	done
