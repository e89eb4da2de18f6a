// The part of libfabric's binary interface that this package uses, so that building needs none of its headers.
// "struct abi_X" stands for "struct X" and ABI_X for FI_X; a test compares every member and value with the real ones.
// A structure that only the library allocates is declared as far as its last member in use.
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#define ABI_MSG (1ULL << 1)
#define ABI_RMA (1ULL << 2)
#define ABI_RECV (1ULL << 10)
#define ABI_TRANSMIT (1ULL << 11)
#define ABI_READ (1ULL << 8)
#define ABI_WRITE (1ULL << 9)
#define ABI_REMOTE_READ (1ULL << 12)
#define ABI_REMOTE_WRITE (1ULL << 13)
#define ABI_COMPLETION (1ULL << 24)
#define ABI_DELIVERY_COMPLETE (1ULL << 28)
#define ABI_LOCAL_COMM (1ULL << 51)
#define ABI_CONTEXT2 (1ULL << 52)
#define ABI_CONTEXT (1ULL << 59)
#define ABI_MR_LOCAL 4
#define ABI_MR_VIRT_ADDR 16
#define ABI_MR_ALLOCATED 32
#define ABI_MR_PROV_KEY 64
#define ABI_MR_ENDPOINT 512
#define ABI_EP_RDM 3
#define ABI_THREAD_DOMAIN 3
#define ABI_PROGRESS_MANUAL 2
#define ABI_RM_ENABLED 2
#define ABI_SOCKADDR 1
#define ABI_SOCKADDR_IN6 3
#define ABI_CQ_FORMAT_MSG 2
#define ABI_WAIT_NONE 0
#define ABI_WAIT_FD 3
#define ABI_GETWAIT 5
#define ABI_ENABLE 6
#define ABI_EAVAIL 259
#define ABI_ADDR_UNSPEC (~0ULL)

struct abi_fi_tx_attr { uint64_t caps, mode, op_flags, msg_order, comp_order; size_t inject_size; };
struct abi_fi_ep_attr { int type; uint32_t protocol, protocol_version; size_t max_msg_size; };
struct abi_fi_domain_attr {
	void *domain;
	char *name;
	int threading, control_progress, data_progress, resource_mgmt, av_type, mr_mode;
	size_t mr_key_size;
};
struct abi_fi_fabric_attr { void *fabric; char *name, *prov_name; };
struct abi_fi_info {
	struct abi_fi_info *next;
	uint64_t caps, mode;
	uint32_t addr_format;
	size_t src_addrlen, dest_addrlen;
	void *src_addr, *dest_addr, *handle;
	struct abi_fi_tx_attr *tx_attr;
	void *rx_attr;
	struct abi_fi_ep_attr *ep_attr;
	struct abi_fi_domain_attr *domain_attr;
	struct abi_fi_fabric_attr *fabric_attr;
};

struct abi_fi_av_attr { int type, rx_ctx_bits; size_t count, ep_per_node; void *name, *map_addr; uint64_t flags; };
struct abi_fi_cq_attr { size_t size; uint64_t flags; int format, wait_obj, signaling_vector, wait_cond; void *wait_set; };
struct abi_fi_cq_msg_entry { void *op_context; uint64_t flags; size_t len; };
struct abi_fi_cq_err_entry { void *op_context; uint64_t flags; size_t len; void *buf; uint64_t data, tag; size_t olen; int err; };
struct abi_fi_rma_iov { uint64_t addr; size_t len; uint64_t key; };
struct abi_fi_msg_rma {
	struct iovec *msg_iov;
	void **desc;
	size_t iov_count;
	uint64_t addr;
	struct abi_fi_rma_iov *rma_iov;
	size_t rma_iov_count;
	void *context;
	uint64_t data;
};

// Objects begin with a fid, and are called through tables.
struct abi_fi_ops { size_t size; int (*close)(void *); int (*bind)(void *, void *, uint64_t); int (*control)(void *, int, void *); };
struct abi_fid { size_t fclass; void *context; struct abi_fi_ops *ops; };

struct abi_fi_ops_fabric {
	size_t size;
	int (*domain)(void *, void *, void *, void *);
	void *passive_ep, *eq_open, *wait_open;
	int (*trywait)(void *, void *, int);
};
struct abi_fid_fabric { struct abi_fid fid; struct abi_fi_ops_fabric *ops; };

struct abi_fi_ops_domain {
	size_t size;
	int (*av_open)(void *, void *, void *, void *);
	int (*cq_open)(void *, void *, void *, void *);
	int (*endpoint)(void *, void *, void *, void *);
};
struct abi_fi_ops_mr { size_t size; int (*reg)(void *, void *, size_t, uint64_t, uint64_t, uint64_t, uint64_t, void *, void *); };
struct abi_fid_domain { struct abi_fid fid; struct abi_fi_ops_domain *ops; struct abi_fi_ops_mr *mr; };
struct abi_fid_mr { struct abi_fid fid; void *mem_desc; uint64_t key; };

struct abi_fi_ops_av { size_t size; int (*insert)(void *, void *, size_t, uint64_t *, uint64_t, void *); };
struct abi_fid_av { struct abi_fid fid; struct abi_fi_ops_av *ops; };

struct abi_fi_ops_cq { size_t size; ssize_t (*read)(void *, void *, size_t); void *readfrom; ssize_t (*readerr)(void *, void *, uint64_t); };
struct abi_fid_cq { struct abi_fid fid; struct abi_fi_ops_cq *ops; };

struct abi_fi_ops_cm { size_t size; void *setname; int (*getname)(void *, void *, size_t *); };
struct abi_fi_ops_msg {
	size_t size;
	ssize_t (*recv)(void *, void *, size_t, void *, uint64_t, void *);
	void *recvv, *recvmsg;
	ssize_t (*send)(void *, void *, size_t, void *, uint64_t, void *);
	void *sendv, *sendmsg;
	ssize_t (*inject)(void *, void *, size_t, uint64_t);
};
struct abi_fi_ops_rma {
	size_t size;
	void *read, *readv;
	ssize_t (*readmsg)(void *, struct abi_fi_msg_rma *, uint64_t);
	void *write, *writev;
	ssize_t (*writemsg)(void *, struct abi_fi_msg_rma *, uint64_t);
};
struct abi_fid_ep { struct abi_fid fid; void *ops; struct abi_fi_ops_cm *cm; struct abi_fi_ops_msg *msg; struct abi_fi_ops_rma *rma; };
