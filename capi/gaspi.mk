.PHONY: capi-gaspi
capi-build: capi-gaspi

capi-gaspi: capi-runtime
	$(CC) $(capi_library) -Wl,-soname,libGPI2.so -o $(BUILD)/lib/libGPI2.so $(wildcard capi/gaspi/*.c) $(capi_runtime)
	$(call capi_pkgconfig,GPI2,1.6.0,GASPI on yonder)
