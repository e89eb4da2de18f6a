# libGPI2, with GPI-2's ABI number. It always checks and counts, so the -dbg and -stats variants are other names for it.
.PHONY: capi-gaspi
capi-build: capi-gaspi

capi-gaspi: capi-runtime
	$(call capi_library,GPI2,0,1.6.0,GASPI on yonder,$(CC),$(wildcard capi/gaspi/*.c))
	$(call capi_alias,GPI2,0,GPI2-dbg)
	$(call capi_alias,GPI2,0,GPI2-stats)
