# The C libraries (docs/c.md). They need Linux and a C compiler.
#
#   make install PREFIX=DIR [DESTDIR=DIR] [MPICC=mpicc.mpich]
#
# include/    the public headers, all of which are installed
# libyonder/  libyonder.so, the one library that holds Go. Each API has files there, whose exported functions cgo
#             declares in libyonder.h. The private headers are there too, where Go's build cache sees them change.
# gaspi/      libGPI2.so, and armci/ libarmci.so: plain C, which does what direct.h allows and calls Go for the rest
# signals/    compiled into both of those
# mpi/        libyonder-mpi.so, built if MPICC is set, and loaded only by a process that has initialised MPI
#
# An API's makefile adds its library and its pkg-config file to capi-build, which puts all in $(BUILD)/bin and
# $(BUILD)/lib. Everything is made anew each time, so a change of PREFIX or MPICC leaves nothing stale.
PREFIX ?= /usr/local
BUILD ?= build/capi
MPICC ?=
CFLAGS ?= -O2 -g

# For recipes: $(CC) $(capi_library) SOURCES $(capi_runtime), in a target that depends on capi-runtime.
capi_library = -std=gnu11 -Wall -Wextra -fPIC -shared -pthread -Icapi/include -Icapi/libyonder -I$(BUILD) \
	$(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -Wl,-z,defs
capi_runtime = capi/signals/onstack.c -L$(BUILD)/lib -lyonder -ldl -Wl,-rpath,'$$ORIGIN'

# $(call capi_pkgconfig,NAME,VERSION,DESCRIPTION) writes NAME.pc, for libNAME.so.
capi_pkgconfig = printf '%s\n' 'prefix=$(abspath $(PREFIX))' 'libdir=$${prefix}/lib' 'includedir=$${prefix}/include' '' \
	'Name: $(1)' 'Version: $(2)' 'Description: $(3)' 'Cflags: -I$${includedir}' \
	'Libs: -L$${libdir} -Wl,-rpath,$${libdir} -l$(1)' >$(BUILD)/lib/pkgconfig/$(1).pc

.PHONY: install capi-build capi-runtime

install: capi-build ## install the commands and the C libraries (see capi/install.mk for its variables)
	install -d $(addprefix '$(DESTDIR)$(PREFIX)'/,bin include lib/pkgconfig)
	install $(BUILD)/bin/* '$(DESTDIR)$(PREFIX)/bin'
	install $(BUILD)/lib/*.so '$(DESTDIR)$(PREFIX)/lib'
	install -m 644 $(BUILD)/lib/pkgconfig/*.pc '$(DESTDIR)$(PREFIX)/lib/pkgconfig'
	install -m 644 capi/include/* '$(DESTDIR)$(PREFIX)/include'

capi-build: capi-runtime
	go build -o $(BUILD)/bin/ ./cmd/...

capi-runtime:
	rm -rf $(BUILD)/lib
	mkdir -p $(BUILD)/lib/pkgconfig
	CGO_ENABLED=1 go build -buildmode=c-shared -ldflags=-extldflags=-Wl,-soname,libyonder.so \
		-o $(BUILD)/libyonder.so ./capi/libyonder
	cp $(BUILD)/libyonder.so $(BUILD)/lib
ifneq ($(MPICC),)
	$(MPICC) $(capi_library) -o $(BUILD)/lib/libyonder-mpi.so capi/mpi/world.c
endif
