# libphoton (docs/photon.md).
.PHONY: capi-photon
capi-build: capi-photon

capi-photon: capi-runtime
	$(call capi_library,photon,1,1.1,Photon on yonder,$(CC),capi/photon/photon.c)
