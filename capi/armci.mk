# libarmci.so (docs/c-armci.md). With MPICC its groups hold that MPI's communicators, so the library is linked to it,
# and armci_config.h says so.
.PHONY: capi-armci capi-armci-install race-armci
capi-build: capi-armci
install: capi-armci-install

capi-armci: capi-runtime
	printf '%s\n' '/* Written by make install: whether libarmci was built for an MPI. */' \
		'#define ARMCI_HAS_MPI $(if $(MPICC),1,0)' >$(BUILD)/armci_config.h
	$(or $(MPICC),$(CC)) $(capi_library) -Wl,-soname,libarmci.so -Wl,-Bsymbolic-functions -o $(BUILD)/lib/libarmci.so \
		$(wildcard capi/armci/*.c) capi/armci/launch/$(if $(MPICC),mpi,plain).c $(capi_runtime)
	$(call capi_pkgconfig,armci,1.5,ARMCI on yonder)

capi-armci-install: capi-armci
	install -D -m 644 $(BUILD)/armci_config.h '$(DESTDIR)$(PREFIX)/include/armci_config.h'

race-armci: ## time libarmci beside Debian's ARMCI-MPI, from C (needs root and .ci/packages/carmci.txt)
	go test -run '^$$' -bench ARMCIRace -benchtime 3x ./capi
