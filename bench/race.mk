# `make race` needs Linux, unshare, nsenter, ip, a C compiler and micromamba. It keeps the peers and its programs outside the checkout.
#
#   make race ROWS='pingpong/8B barrier' ROUNDS=3 TRANSPORT=shm
#
# ROWS       names or prefixes, as for `yonder bench`; all if empty
# ROUNDS     how many times each contestant runs each row
# TIME       about how long each of those lasts
# TRANSPORT  any of shm, tcp (in clear, between two network namespaces) and tls (the same encrypted, beside tcp)
# PEERS      names or prefixes of the peers to race; all if empty
# REPORT     a folder for a Markdown table and plots of each transport
ROWS ?=
ROUNDS ?= 7
TIME ?= 20ms
TRANSPORT ?= shm tcp tls
PEERS ?=
REPORT ?=
RACE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/yonder-race

race_twins := $(RACE_CACHE)/openmpi/twin $(RACE_CACHE)/mpich/twin

.PHONY: race
race: $(race_twins) ## race yonder against Open MPI, UCX and MPICH (see bench/race.mk for its variables)
	@bin=$$(mktemp -d) && trap 'rm -rf "$$bin"' EXIT && trap 'exit 130' INT TERM && \
	go build -o "$$bin/yonder" ./cmd/yonder && go build -C bench -o "$$bin/race" . && \
	"$$bin/race" -yonder "$$bin/yonder" -cache '$(RACE_CACHE)' -rounds '$(ROUNDS)' -time '$(TIME)' \
		-transport '$(TRANSPORT)' -peers '$(PEERS)' -report '$(REPORT)' $(ROWS)

$(race_twins): $(RACE_CACHE)/%/twin: $(wildcard bench/mpi/*) | $(RACE_CACHE)/%/bin/mpiexec
	$(CC) -O2 -Wall -Werror -I$(@D)/include -o $@ $(filter %.c,$^) -L$(@D)/lib -Wl,-rpath,$(@D)/lib -lmpi -lm

$(race_twins:twin=bin/mpiexec): $(RACE_CACHE)/%/bin/mpiexec:
	@command -v micromamba >/dev/null || { echo 'make race needs micromamba, to install $* from conda-forge' >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(RACE_CACHE)/$* --override-channels --channel conda-forge '$*=5' ucx
