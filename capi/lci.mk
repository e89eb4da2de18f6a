# liblci and liblct (docs/lci.md), if there is a C++ compiler. CXX= leaves them out.
ifeq ($(origin CXX),default)
CXX := $(shell command -v c++)
endif

.PHONY: capi-lci race-lci
capi-build: $(if $(CXX),capi-lci)

# The rest of libyonder.h is not C++. LCI's programs look for liblci.pc, which names both libraries,
# and for LCIConfig.cmake in lib/cmake itself.
capi-lci: capi-runtime
	go run ./capi/lci/generate capi/lci/api.txt $(stage)/include $(BUILD)
	sed -n '/^extern .* yonder_lci_/{s/_Bool/bool/g; s/^extern/& "C"/p}' $(BUILD)/libyonder.h >$(BUILD)/lci_exports.h
	$(call capi_library,lct,2,2.0.0,LCT on yonder,$(CXX),capi/lct/lct.cpp)
	$(call capi_library,lci,2,2.0.0,LCI on yonder,$(CXX) -fno-semantic-interposition,capi/lci/liblci.cpp,-llct -Xlinker -Bsymbolic-functions)
	cd $(stage)/lib/pkgconfig && sed -i 's/ -llci$$/& -llct/' lci.pc && ln -s lci.pc liblci.pc && ln -s lct.pc liblct.pc
	cp capi/lci/LCIConfig.cmake $(stage)/lib/cmake
	cd $(stage)/lib/cmake && cp lci/lci-config-version.cmake LCIConfigVersion.cmake && \
		echo 'include("$${CMAKE_CURRENT_LIST_DIR}/../LCIConfig.cmake")' >lci/lci-config.cmake
	install -D capi/lci/lcrun $(stage)/bin/lcrun

race-lci: ## time liblci beside the upstream LCI whose prefix is UPSTREAM (needs root)
	go test -run '^$$' -bench LCIRace -benchtime 3x ./capi -upstream-lci '$(UPSTREAM)'
