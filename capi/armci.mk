# libarmci.so (docs/c-armci.md). With MPICC its groups hold that MPI's communicators, so the library is linked to it,
# and armci_config.h says so.
.PHONY: capi-armci race-armci
capi-build: capi-armci

capi-armci: capi-runtime
	printf '%s\n' '/* Written by make install: whether libarmci was built for an MPI. */' \
		'#define ARMCI_HAS_MPI $(if $(MPICC),1,0)' >$(stage)/include/armci_config.h
	$(call capi_library,armci,1,1.5,ARMCI on yonder,$(or $(MPICC),$(CC)),\
		$(wildcard capi/armci/*.c) capi/armci/launch/$(if $(MPICC),mpi,plain).c,-Xlinker -Bsymbolic-functions)

race-armci: ## time libarmci beside Debian's ARMCI-MPI, from C (needs root and .ci/packages/carmci.txt)
	go test -run '^$$' -bench ARMCIRace -benchtime 3x ./capi
