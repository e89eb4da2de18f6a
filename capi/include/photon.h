/* Photon on yonder: puts, gets and collectives that report their completion through IDs, which one probe collects.
   A call that returns PHOTON_ERROR has said why on standard error. Any number of threads may post and probe at once. */
#ifndef PHOTON_H
#define PHOTON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PHOTON_OK 0
#define PHOTON_ERROR_NOINIT 1
#define PHOTON_ERROR 2
#define PHOTON_ERROR_RESOURCE 4 /* too much is under way: probe, and try again */

#define PHOTON_REQ_NIL 0
#define PHOTON_REQ_PWC_NO_LCE 2 /* no local ID, unless the operation fails */
#define PHOTON_REQ_PWC_NO_RCE 4 /* no remote ID */

#define PHOTON_PROBE_EVQ 1    /* local IDs */
#define PHOTON_PROBE_LEDGER 2 /* remote IDs */
#define PHOTON_PROBE_ANY 0xffff
#define PHOTON_ANY_SOURCE (-1)

typedef uint64_t photon_rid;

/* An integer if size is 0, and otherwise that many bytes, which a post copies. */
typedef struct {
	__extension__ union {
		uint64_t u64;
		void *data;
	};
	uint32_t size;
} photon_cid;

struct photon_buffer_priv_t {
	uint64_t key0, key1;
};

/* A local buffer needs only addr. A remote one needs the keys of the registration that addr lies in, too. */
struct photon_buffer_t {
	uintptr_t addr;
	uint64_t size;
	struct photon_buffer_priv_t priv;
};

typedef struct photon_buffer_priv_t *photonBufferPriv;
typedef struct photon_buffer_t *photonBuffer;

typedef enum { PHOTON_BACKEND_DEFAULT, PHOTON_BACKEND_VERBS, PHOTON_BACKEND_UGNI, PHOTON_BACKEND_FI, PHOTON_BACKEND_MAX } photon_cfg_backend_t;
typedef enum { PHOTON_COLL_IFACE_DEFAULT, PHOTON_COLL_IFACE_PWC, PHOTON_COLL_IFACE_NBC } photon_cfg_coll_t;
enum { PHOTON_EXCH_MPI, PHOTON_EXCH_PMI, PHOTON_EXCH_XSP, PHOTON_EXCH_EXTERNAL };
enum { PHOTON_ORDER_DEFAULT, PHOTON_ORDER_NONE, PHOTON_ORDER_STRICT };

extern const char *const PHOTON_BACKEND_TO_STRING[];

/* The ranks are those of MPI_COMM_WORLD if MPI is running, and otherwise the launcher's. The job chooses the transport. So
   only the four fields with comments count. */
struct photon_config_t {
	uint64_t address; /* photon_init sets these two, which must be right if nproc is not 0 */
	int nproc;
	struct {
		int max_cid_size;   /* 8 if this is 0 or -1, and at most 4096 */
		int ledger_entries; /* 64 likewise: the IDs that may be on their way to a rank which has no room for them */
		int small_msg_size, small_pwc_size, eager_buf_size, pwc_buf_size, max_rd, default_rd, num_cq, use_rcq;
	} cap;
	struct {
		int use_cma, use_ud, num_srq;
		const char *eth_dev, *ib_dev, *ud_gid_prefix;
	} ibv;
	struct {
		const char *eth_dev;
		int bte_thresh;
	} ugni;
	struct {
		const char *provider, *eth_dev, *node, *service, *domain;
	} fi;
	struct {
		int use_forwarder;
		char **forwarder_eids;
	} forwarder;
	struct {
		int comp_order;
	} attr;
	struct {
		int (*allgather)(void *comm, void *from, void *to, int size);
		int (*barrier)(void *comm);
	} exch;
	void *comm;
	int meta_exch;
	photon_cfg_backend_t backend;
	photon_cfg_coll_t coll;
};

typedef struct photon_config_t *photonConfig;

/* Every rank calls both. config may be NULL. photon_finalize waits for this rank's operations. */
int photon_init(photonConfig config);
int photon_finalize(void);
int photon_initialized(void);

/* Registrations of one exact range are counted, and may come before photon_init. The keys of any part of one stay at *keys
   until it ends. */
int photon_register_buffer(void *buffer, uint64_t size);
int photon_unregister_buffer(void *buffer, uint64_t size);
int photon_get_buffer_private(void *buffer, uint64_t size, const struct photon_buffer_priv_t **keys);

/* The local ID of a put comes once the source may be reused, and that of a get once the data is here. The target gets the
   remote ID once the data is in place, or has been read. With a size of 0 the buffers may be NULL. */
int photon_put_with_completion(int rank, uint64_t size, photonBuffer local_buffer, photonBuffer remote_buffer, photon_cid local,
	photon_cid remote, int flags);
int photon_get_with_completion(int rank, uint64_t size, photonBuffer local_buffer, photonBuffer remote_buffer, photon_cid local,
	photon_cid remote, int flags);

/* Makes progress, and sets *flag to whether it has found an ID. The other pointers may be NULL. An ID's bytes last until the
   thread's next probe. An operation that has failed gives its ID together with PHOTON_ERROR. */
int photon_probe_completion(int rank, int *flag, int *remaining, photon_cid *id, int *source, void (*callback)(photon_cid), int flags);

#ifdef __cplusplus
}
#endif

#include "photon_collectives.h"

#endif
