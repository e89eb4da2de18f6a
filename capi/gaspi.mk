# libGPI2, with GPI-2's ABI number. It always checks and counts, so the -dbg and -stats variants are other names for it.
# The Fortran modules are compiled if there is a compiler for them, and their source is installed in any case.
ifeq ($(origin FC),default)
FC := $(shell command -v gfortran)
endif

.PHONY: capi-gaspi
capi-build: capi-gaspi

capi-gaspi: capi-runtime
	go run ./capi/fortran capi/include $(stage)/include/gaspi.f90 $(BUILD)/fortran_bindings.c
	$(call capi_library,GPI2,0,1.6.0,GASPI on yonder,$(CC),$(wildcard capi/gaspi/*.c) $(BUILD)/fortran_bindings.c)
	$(call capi_alias,GPI2,0,GPI2-dbg)
	$(call capi_alias,GPI2,0,GPI2-stats)
	$(if $(FC),cd $(stage)/include && $(FC) $(FFLAGS) -c gaspi.f90 && rm gaspi.o)
