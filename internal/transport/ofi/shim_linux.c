#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

// The first two generations of EFA use their RDMA only for callers of version 1.18 and later.
enum { OLDEST_API = 1 << 16 | 11, NEWEST_API = 1 << 16 | 18 };

// libfabric and the libraries that it loads install signal handlers, some without SA_ONSTACK, which is fatal to Go.
// The lock keeps one thread from saving what another is about to undo.
static pthread_mutex_t handlers_lock = PTHREAD_MUTEX_INITIALIZER;
enum { CLASSIC_SIGNALS = 32 };
typedef struct { struct sigaction of[CLASSIC_SIGNALS]; } handlers;

static void save_handlers(handlers *saved) {
	pthread_mutex_lock(&handlers_lock);
	for (int s = 1; s < CLASSIC_SIGNALS; s++) sigaction(s, NULL, &saved->of[s]);
}

static void restore_handlers(handlers *saved) {
	for (int s = 1; s < CLASSIC_SIGNALS; s++) {
		struct sigaction now;
		if (!sigaction(s, NULL, &now) && now.sa_handler != saved->of[s].sa_handler) sigaction(s, &saved->of[s], NULL);
	}
	pthread_mutex_unlock(&handlers_lock);
}

static const char *load(library *l, const char *path) {
	void *so = dlopen(path, RTLD_NOW);
	if (!(so && (l->version = dlsym(so, "fi_version")) && (l->getinfo = dlsym(so, "fi_getinfo")) &&
		(l->dupinfo = dlsym(so, "fi_dupinfo")) && (l->freeinfo = dlsym(so, "fi_freeinfo")) &&
		(l->fabric = dlsym(so, "fi_fabric")) && (l->strerror = dlsym(so, "fi_strerror"))))
		return dlerror();
	if ((l->release = l->version()) < OLDEST_API) return "it is older than 1.11";

	struct abi_fi_info *hints = l->dupinfo(NULL);
	if (!hints) return strerror(ENOMEM);
	hints->caps = ABI_MSG | ABI_RMA;
	hints->mode = ABI_CONTEXT | ABI_CONTEXT2;
	hints->ep_attr->type = ABI_EP_RDM;
	hints->tx_attr->op_flags = ABI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = ABI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = ABI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = ABI_RM_ENABLED;
	hints->domain_attr->mr_mode = ABI_MR_LOCAL | ABI_MR_VIRT_ADDR | ABI_MR_ALLOCATED | ABI_MR_PROV_KEY | ABI_MR_ENDPOINT;
	int status = l->getinfo(l->release < NEWEST_API ? OLDEST_API : NEWEST_API, NULL, NULL, 0, hints, &l->offers);
	l->freeinfo(hints);
	// The hint was to learn who can confirm delivery. Only RDMA writes ask for it.
	for (struct abi_fi_info *offer = l->offers; offer; offer = offer->next) offer->tx_attr->op_flags = 0;
	return status && status != -ENODATA ? l->strerror(-status) : NULL;
}

bool ofi_loaded(const char *path) {
	void *so = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	if (so) dlclose(so);
	return so;
}

// Returns NULL, or a message for the caller to free.
char *ofi_load(library *l, const char *path) {
	handlers saved;
	save_handlers(&saved);
	const char *problem = load(l, path);
	char *copy = problem ? strdup(problem) : NULL;
	restore_handlers(&saved);
	return copy;
}

const char *ofi_error(library *l, int code) { return l->strerror(code); }

int ofi_close(void *object) { return object ? ((struct abi_fid *)object)->ops->close(object) : 0; }

// Not every provider has a descriptor to sleep on.
static int open_queue(endpoint *e, bool sleeps) {
	struct abi_fi_cq_attr attr = {.format = ABI_CQ_FORMAT_MSG, .wait_obj = ABI_WAIT_FD};
	if (sleeps && !e->domain->ops->cq_open(e->domain, &attr, &e->cq, NULL)) {
		if (e->cq->fid.ops->control(e->cq, ABI_GETWAIT, &e->wait_fd)) e->wait_fd = -1;
		return 0;
	}
	e->cq = NULL;
	attr.wait_obj = ABI_WAIT_NONE;
	return e->domain->ops->cq_open(e->domain, &attr, &e->cq, NULL);
}

// A failed call may leave a dangling pointer in its result.
#define MAKE(name, result, call) if (e->step = name, (status = (call))) return result = NULL, status
#define TRY(name, call) if (e->step = name, (status = (call))) return status

static int open_endpoint(library *l, struct abi_fi_info *info, size_t peers, bool sleeps, endpoint *e) {
	int status;
	struct abi_fi_av_attr addresses = {.type = info->domain_attr->av_type, .count = peers};
	e->wait_fd = -1;
	e->name_length = NAME_SIZE;
	e->bind_regions = info->domain_attr->mr_mode & ABI_MR_ENDPOINT;
	MAKE("fi_fabric", e->fabric, l->fabric(info->fabric_attr, &e->fabric, NULL));
	MAKE("fi_domain", e->domain, e->fabric->ops->domain(e->fabric, info, &e->domain, NULL));
	MAKE("fi_av_open", e->av, e->domain->ops->av_open(e->domain, &addresses, &e->av, NULL));
	MAKE("fi_cq_open", e->cq, open_queue(e, sleeps));
	MAKE("fi_endpoint", e->ep, e->domain->ops->endpoint(e->domain, info, &e->ep, NULL));
	TRY("fi_ep_bind", e->ep->fid.ops->bind(e->ep, e->av, 0));
	TRY("fi_ep_bind", e->ep->fid.ops->bind(e->ep, e->cq, ABI_TRANSMIT | ABI_RECV));
	TRY("fi_enable", e->ep->fid.ops->control(e->ep, ABI_ENABLE, NULL));
	TRY("fi_getname", e->ep->cm->getname(e->ep, e->name, &e->name_length));
	return 0;
}

// The caller closes whatever was opened, even after a failure.
int ofi_open(library *l, struct abi_fi_info *offer, size_t peers, bool sleeps, endpoint *e) {
	handlers saved;
	save_handlers(&saved);
	e->step = "fi_dupinfo";
	struct abi_fi_info *info = l->dupinfo(offer);
	int status = info ? open_endpoint(l, info, peers, sleeps, e) : -ENOMEM;
	l->freeinfo(info);
	restore_handlers(&saved);
	return status;
}

int ofi_resolve(endpoint *e, void *name, uint64_t *address) {
	int inserted = e->av->ops->insert(e->av, name, 1, address, 0, NULL);
	return inserted == 1 ? 0 : inserted < 0 ? inserted : -EADDRNOTAVAIL;
}

int ofi_register(endpoint *e, uintptr_t start, size_t length, uint64_t access, uint64_t key, struct abi_fid_mr **mr) {
	int status = e->domain->mr->reg(e->domain, (void *)start, length, access, 0, key, 0, mr, NULL);
	if (status || !e->bind_regions) return status;
	struct abi_fi_ops *ops = (*mr)->fid.ops;
	if ((status = ops->bind(*mr, e->ep, 0)) || (status = ops->control(*mr, ABI_ENABLE, NULL))) ofi_close(*mr);
	return status;
}

int ofi_inject(endpoint *e, slot *s, size_t length, uint64_t to) { return e->ep->msg->inject(e->ep, s->data, length, to); }

int ofi_send(endpoint *e, slot *s, size_t length, uint64_t to) {
	return e->ep->msg->send(e->ep, s->data, length, s->descriptor, to, s);
}

int ofi_transfer(endpoint *e, slot *s, int write, uintptr_t local, size_t length, uintptr_t descriptor, uint64_t to, uint64_t remote, uint64_t key) {
	struct iovec here = {(void *)local, length};
	struct abi_fi_rma_iov there = {remote, length, key};
	void *descriptors[] = {(void *)descriptor};
	struct abi_fi_msg_rma m = {&here, descriptors, 1, to, &there, 1, s, 0};
	if (write) return e->ep->rma->writemsg(e->ep, &m, ABI_COMPLETION | ABI_DELIVERY_COMPLETE);
	return e->ep->rma->readmsg(e->ep, &m, ABI_COMPLETION);
}

static void post_receives(endpoint *e) {
	for (; e->idle_count > 0; e->idle_count--) {
		slot *s = e->idle[e->idle_count - 1];
		if (e->ep->msg->recv(e->ep, s->data, BUFFER_SIZE, s->descriptor, ABI_ADDR_UNSPEC, s)) return;
	}
}

static event completed(endpoint *e, slot *s, int error, size_t length) {
	if (s && s->receives && e->idle_count < RECEIVES) e->idle[e->idle_count++] = s;
	return (event){s ? s->id : NO_SLOT, error, length};
}

// Posts again the receives that the last call reported, fills e->events and returns their number.
int ofi_poll(endpoint *e) {
	struct abi_fi_cq_msg_entry entries[BATCH];
	post_receives(e);
	ssize_t n = e->cq->ops->read(e->cq, entries, BATCH);
	for (ssize_t i = 0; i < n; i++) e->events[i] = completed(e, entries[i].op_context, 0, entries[i].len);
	if (n != -ABI_EAVAIL) return n == -EAGAIN ? 0 : n;

	struct { struct abi_fi_cq_err_entry entry; char later_members[128]; } failure;
	memset(&failure, 0, sizeof failure);
	if (e->cq->ops->readerr(e->cq, &failure, 0) != 1) return 0;
	e->events[0] = completed(e, failure.entry.op_context, failure.entry.err ? abs(failure.entry.err) : EIO, 0);
	return 1;
}

// Returns 0 if wait_fd will show the next thing to do.
int ofi_may_sleep(endpoint *e) {
	post_receives(e);
	return e->wait_fd < 0 ? -ENOSYS : e->fabric->ops->trywait(e->fabric, &e->cq, 1);
}
