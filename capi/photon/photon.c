// libphoton, which leaves all but the program's callback to Go.
#include <stdio.h>

#include "libyonder.h"

const char *const PHOTON_BACKEND_TO_STRING[] = {"default", "verbs", "ugni", "fi", "INVALID"};

static struct yonder_photon_id id_of(photon_cid cid)
{
	return cid.size ? (struct yonder_photon_id){.bytes = cid.data, .size = cid.size} : (struct yonder_photon_id){.integer = cid.u64};
}

static int null_result(const char *call)
{
	fprintf(stderr, "photon: %s: the pointer for its result is NULL\n", call);
	return PHOTON_ERROR;
}

int photon_init(photonConfig config) { return yonder_photon_init(config ? config : &(struct photon_config_t){0}); }
int photon_finalize(void) { return yonder_photon_finalize(); }
int photon_initialized(void) { return yonder_photon_initialized(); }
int photon_register_buffer(void *buffer, uint64_t size) { return yonder_photon_register(buffer, size); }
int photon_unregister_buffer(void *buffer, uint64_t size) { return yonder_photon_unregister(buffer, size); }

int photon_get_buffer_private(void *buffer, uint64_t size, const struct photon_buffer_priv_t **keys)
{
	return keys ? yonder_photon_keys(buffer, size, (struct photon_buffer_priv_t **)keys) : null_result(__func__);
}

int photon_put_with_completion(int rank, uint64_t size, photonBuffer here, photonBuffer there, photon_cid local, photon_cid remote, int flags)
{
	return yonder_photon_transfer(0, rank, size, here ? (void *)here->addr : NULL, there, id_of(local), id_of(remote), flags);
}

int photon_get_with_completion(int rank, uint64_t size, photonBuffer here, photonBuffer there, photon_cid local, photon_cid remote, int flags)
{
	return yonder_photon_transfer(1, rank, size, here ? (void *)here->addr : NULL, there, id_of(local), id_of(remote), flags);
}

int photon_probe_completion(int rank, int *flag, int *remaining, photon_cid *id, int *source, void (*callback)(photon_cid), int flags)
{
	static _Thread_local uint64_t room[YONDER_PHOTON_LONGEST_ID / sizeof(uint64_t)];
	if (!flag)
		return null_result(__func__);
	struct yonder_photon_probe probe = {.id.bytes = room};
	int result = yonder_photon_probe(rank, flags, remaining != NULL, &probe);
	if (remaining)
		*remaining = probe.remaining;
	if (!(*flag = probe.found))
		return result;
	photon_cid found = {.u64 = probe.id.integer, .size = probe.id.size};
	if (found.size)
		found.data = room;
	if (id)
		*id = found;
	if (source)
		*source = probe.source;
	if (callback)
		callback(found);
	return result;
}

int photon_collective_init(photonComm comm, photon_coll ctype, photon_cid local, photon_rid *request, int flags)
{
	return request ? yonder_photon_declare((uintptr_t)comm, ctype, id_of(local), flags, request) : null_result(__func__);
}

int photon_collective_join(photon_rid request, void *in, void *out, int scount, int rcount, photonDatatype stype, photonDatatype rtype,
	int root, photonOp op)
{
	return yonder_photon_join(request, in, out, scount, rcount, (uintptr_t)stype, (uintptr_t)rtype, root, (uintptr_t)op);
}

static int create(void *active, int num_active, int total, photon_coll ctype, photon_cid local, photon_rid *request, int flags, photonComm *c)
{
	uintptr_t made;
	int result = yonder_photon_create(active, num_active, total, ctype, id_of(local), flags, request, &made);
	if (result == PHOTON_OK)
		*c = (photonComm)made;
	return result;
}

int photon_collective_comm_create(void *active, int num_active, int total, photonComm *c)
{
	return c ? create(active, num_active, total, 0, (photon_cid){0}, NULL, 0, c) : null_result(__func__);
}

int photon_collective_init_new_comm(void *active, int num_active, int total, photon_coll ctype, photon_cid local, photon_rid *request,
	int flags, photonComm *c)
{
	return c && request ? create(active, num_active, total, ctype, local, request, flags, c) : null_result(__func__);
}
