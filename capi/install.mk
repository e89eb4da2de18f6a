# The C libraries (docs/c.md). They need Linux and a C compiler.
#
#   make install PREFIX=DIR [DESTDIR=DIR] [MPICC=mpicc.mpich] [FC=gfortran] [STATIC=]
#
# include/    the public headers, all of which are installed
# libyonder/  libyonder, the one library that holds Go. Each API has files there, whose exported functions cgo
#             declares in libyonder.h. The private headers are there too, where Go's build cache sees them change.
# gaspi/      libGPI2, armci/ libarmci, and so on: plain C, which does what direct.h allows and calls Go for the rest
# signals/    compiled into each of those
# mpi/        libyonder-mpi.so, built if MPICC is set, and loaded only by a process that has initialised MPI
# cmake/      the patterns of each library's CMake package
#
# An API's makefile makes its target a prerequisite of capi-build, and calls capi_library there. What it puts in
# $(stage) is installed as it lies. Everything is made anew each time, so a change of PREFIX or MPICC leaves nothing stale.
PREFIX ?= /usr/local
BUILD ?= build/capi
MPICC ?=
STATIC ?= yes
CFLAGS ?= -O2 -g

stage = $(BUILD)/stage
capi_flags = -Wall -Wextra -fPIC -pthread -Icapi/include -Icapi/libyonder -I$(BUILD) -I$(stage)/include $(CPPFLAGS) $(CFLAGS)
# Preempting a goroutine takes a signal, which would reach the program's handler or interrupt its system calls.
# Go's DWARF is left out, since older valgrinds complain of it.
capi_go = -w -X=runtime.godebugDefault=asyncpreemptoff=1
capi_shared = -shared -pthread $(CFLAGS) $(LDFLAGS) -Wl,-z,defs

# $(call capi_compile,FOLDER,COMPILER,SOURCES) puts their objects in $(BUILD)/objects/FOLDER. C++ goes to the same compiler.
capi_compile = mkdir -p $(BUILD)/objects/$(1) $(foreach source,$(3),&& $(2) $(if $(filter %.c,$(source)),-std=gnu11,-std=gnu++17) \
	$(capi_flags) -c $(source) -o $(BUILD)/objects/$(1)/$(notdir $(source)).o)

# $(call capi_library,NAME,ABI,VERSION,DESCRIPTION,COMPILER,SOURCES,LINK FLAGS), in a target that depends on capi-runtime,
# makes libNAME.so.ABI, libNAME.so, libNAME.a, NAME.pc and a CMake package. Every archive holds the same objects of Go's,
# so a program that links several takes those from the first alone.
define capi_library
$(call capi_compile,$(1),$(5),$(6))
$(5) $(capi_shared) -Wl,-soname,lib$(1).so.$(2) -o $(stage)/lib/lib$(1).so.$(2) $(BUILD)/objects/$(1)/*.o $(BUILD)/objects/signals/*.o \
	-L$(stage)/lib -lyonder -ldl -Wl,-rpath,'$$ORIGIN' $(7)
ln -s lib$(1).so.$(2) $(stage)/lib/lib$(1).so
$(if $(STATIC),cp $(BUILD)/static/libyonder.a $(stage)/lib/lib$(1).a && $(AR) qs $(stage)/lib/lib$(1).a $(BUILD)/objects/$(1)/*.o $(BUILD)/objects/signals/*.o)
printf '%s\n' 'prefix=$(abspath $(PREFIX))' 'libdir=$${prefix}/lib' 'includedir=$${prefix}/include' '' \
	'Name: $(1)' 'Version: $(3)' 'Description: $(4)' 'Cflags: -I$${includedir}' \
	'Libs: -L$${libdir} -Wl,-rpath,$${libdir} -l$(1)' 'Libs.private: -ldl -pthread' >$(stage)/lib/pkgconfig/$(1).pc
mkdir $(stage)/lib/cmake/$(1)
for part in config config-version; do sed 's/@NAME@/$(1)/g; s/@ABI@/$(2)/g; s/@VERSION@/$(3)/g' capi/cmake/$$part.cmake \
	>$(stage)/lib/cmake/$(1)/$$(echo $(1) | tr A-Z a-z)-$$part.cmake || exit; done
endef

# $(call capi_alias,NAME,ABI,ALIAS) lets -lALIAS link the library NAME.
capi_alias = cd $(stage)/lib && ln -s lib$(1).so.$(2) lib$(3).so.$(2) && ln -s lib$(1).so.$(2) lib$(3).so \
	$(if $(STATIC),&& ln -s lib$(1).a lib$(3).a)

.PHONY: install capi-build capi-runtime

# Files are replaced, never overwritten, since jobs may be running on them. Some builds look only in lib64, and
# lib/yonder is what the launchers give to programs that do not know where the libraries are.
install: capi-build ## install the commands and the C libraries (see capi/install.mk for its variables)
	mkdir $(stage)/lib/yonder && cd $(stage)/lib/yonder && ln -s ../*.so* .
	chmod -R u=rwX,go=rX $(stage)
	umask 022 && mkdir -p '$(DESTDIR)$(PREFIX)' && to=$$(realpath '$(DESTDIR)$(PREFIX)') && cd $(stage) && \
		find * ! -type d -exec cp -P --parents --remove-destination -t "$$to" {} + && \
		{ [ -e "$$to/lib64" ] || ln -s lib "$$to/lib64"; } && \
		{ [ "$$to/lib64" -ef "$$to/lib" ] || for file in lib/lib* lib/pkgconfig/*; do link=$$to/lib64/$${file#lib/} && \
			mkdir -p "$${link%/*}" && ln -sfr "$$to/$$file" "$$link" || exit; done; }

capi-build: capi-runtime
	go build -o $(stage)/bin/ ./cmd/...

capi-runtime:
	rm -rf $(stage) $(BUILD)/objects
	mkdir -p $(stage)/lib/pkgconfig $(stage)/lib/cmake
	cp -r capi/include $(stage)
	install -D -m 644 capi/valgrind.supp $(stage)/share/yonder/valgrind.supp
	CGO_ENABLED=1 go build -buildmode=c-shared -ldflags='$(capi_go) -extldflags=-Wl,-soname,libyonder.so.1' -o $(BUILD)/libyonder.so ./capi/libyonder
	install $(BUILD)/libyonder.so $(stage)/lib/libyonder.so.1
	ln -s libyonder.so.1 $(stage)/lib/libyonder.so
	$(call capi_compile,signals,$(CC),$(wildcard capi/signals/*.c))
ifneq ($(STATIC),)
	CGO_ENABLED=1 go build -buildmode=c-archive -ldflags='$(capi_go)' -o $(BUILD)/static/libyonder.a ./capi/libyonder
endif
ifneq ($(MPICC),)
	$(MPICC) -std=gnu11 $(capi_flags) $(capi_shared) -o $(stage)/lib/libyonder-mpi.so capi/mpi/world.c
endif
