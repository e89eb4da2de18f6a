/* Photon's collectives, whose IDs photon_probe_completion collects. */
#include "photon.h"

#ifndef PHOTON_COLLECTIVES_H
#define PHOTON_COLLECTIVES_H

#ifdef __cplusplus
extern "C" {
#endif

/* Those with an I return from the join at once, and use their buffers until their ID is probed. A broadcast's buffer is in.
   As in MPI, the counts are of each member's block. */
typedef enum {
	PHOTON_COLL_BARRIER = 1, PHOTON_COLL_IBARRIER,
	PHOTON_COLL_BCAST, PHOTON_COLL_IBCAST,
	PHOTON_COLL_REDUCE, PHOTON_COLL_IREDUCE,
	PHOTON_COLL_ALLREDUCE, PHOTON_COLL_IALLREDUCE,
	PHOTON_COLL_GATHER, PHOTON_COLL_IGATHER,
	PHOTON_COLL_ALLGATHER, PHOTON_COLL_IALLGATHER,
	PHOTON_COLL_SCATTER, PHOTON_COLL_ISCATTER,
	PHOTON_COLL_ALLTOALL, PHOTON_COLL_IALLTOALL,
	PHOTON_COLL_SCAN, PHOTON_COLL_ISCAN
} photon_coll;

typedef void *photonComm;
typedef void *photonDatatype;
typedef void *photonOp;

#define PHOTON_COMM_WORLD ((photonComm)0)

#define photon_datatype_null ((photonDatatype)0)
#define PHOTON_INT8 ((photonDatatype)1)
#define PHOTON_UINT8 ((photonDatatype)2)
#define PHOTON_INT16 ((photonDatatype)3)
#define PHOTON_UINT16 ((photonDatatype)4)
#define PHOTON_INT32 ((photonDatatype)5)
#define PHOTON_UINT32 ((photonDatatype)6)
#define PHOTON_INT64 ((photonDatatype)7)
#define PHOTON_UINT64 ((photonDatatype)8)
#define PHOTON_FLOAT ((photonDatatype)9)
#define PHOTON_DOUBLE ((photonDatatype)10)
#define PHOTON_FLOAT_COMPLEX ((photonDatatype)11)
#define PHOTON_DOUBLE_COMPLEX ((photonDatatype)12)
/* These two can be moved, but not reduced. */
#define PHOTON_LONG_DOUBLE ((photonDatatype)13)
#define PHOTON_LONG_DOUBLE_COMPLEX ((photonDatatype)14)
#define photon_byte PHOTON_UINT8
#define photon_char PHOTON_INT8
#define photon_int PHOTON_INT32
#define photon_long PHOTON_INT64
#define photon_float PHOTON_FLOAT
#define photon_double PHOTON_DOUBLE

#define PHOTON_OP_NULL ((photonOp)0)
#define photon_op_sum ((photonOp)1)
#define photon_op_prod ((photonOp)2)
#define photon_op_min ((photonOp)3)
#define photon_op_max ((photonOp)4)
#define photon_op_band ((photonOp)5)
#define photon_op_bor ((photonOp)6)
#define photon_op_bxor ((photonOp)7)

/* Declares a collective, which can be joined once. Members pair theirs by the order of joining on a communicator. */
int photon_collective_init(photonComm comm, photon_coll ctype, photon_cid local, photon_rid *request, int flags);
int photon_collective_join(photon_rid request, void *in, void *out, int scount, int rcount, photonDatatype stype, photonDatatype rtype,
	int root, photonOp op);

/* active is num_active ints: the members, in their new order, among the job's total ranks. Only they call it. */
int photon_collective_comm_create(void *active, int num_active, int total, photonComm *c);
int photon_collective_init_new_comm(void *active, int num_active, int total, photon_coll ctype, photon_cid local, photon_rid *request,
	int flags, photonComm *c);

#ifdef __cplusplus
}
#endif

#endif
