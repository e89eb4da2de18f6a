// What Go calls. Functions that can fail return a negated libfabric error number.
#include <stdbool.h>

#include "abi.h"

enum { BATCH = 32, RECEIVES = 64, BUFFER_SIZE = 16384, NAME_SIZE = 256, NO_SLOT = -1 };

typedef struct {
	uint32_t (*version)(void);
	int (*getinfo)(uint32_t, const char *, const char *, uint64_t, struct abi_fi_info *, struct abi_fi_info **);
	struct abi_fi_info *(*dupinfo)(struct abi_fi_info *);
	void (*freeinfo)(struct abi_fi_info *);
	int (*fabric)(void *, void *, void *);
	const char *(*strerror)(int);
	struct abi_fi_info *offers;
	uint32_t release;
} library;

// A slot is the context of one operation, and names its buffer.
typedef struct {
	void *scratch[8]; // the provider's, under FI_CONTEXT2
	void *data, *descriptor;
	int32_t id, receives;
} slot;

typedef struct { int32_t id, error; size_t length; } event;

typedef struct {
	struct abi_fid_fabric *fabric;
	struct abi_fid_domain *domain;
	struct abi_fid_av *av;
	struct abi_fid_cq *cq;
	struct abi_fid_ep *ep;
	const char *step; // the call that failed
	int wait_fd, bind_regions, idle_count;
	size_t name_length;
	char name[NAME_SIZE];
	slot *idle[RECEIVES]; // receives to post
	event events[BATCH];
} endpoint;

bool ofi_loaded(const char *path);
char *ofi_load(library *, const char *path);
const char *ofi_error(library *, int code);
int ofi_open(library *, struct abi_fi_info *, size_t peers, bool sleeps, endpoint *);
int ofi_close(void *object);
int ofi_resolve(endpoint *, void *name, uint64_t *address);
int ofi_register(endpoint *, uintptr_t start, size_t length, uint64_t access, uint64_t key, struct abi_fid_mr **);
int ofi_inject(endpoint *, slot *, size_t length, uint64_t to);
int ofi_send(endpoint *, slot *, size_t length, uint64_t to);
int ofi_transfer(endpoint *, slot *, int write, uintptr_t local, size_t length, uintptr_t descriptor, uint64_t to, uint64_t remote, uint64_t key);
int ofi_poll(endpoint *);
int ofi_may_sleep(endpoint *);
