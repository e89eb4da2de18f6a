// The messages and collectives of message.h.
#include "entry.h"

void armci_msg_snd(int tag, void *buffer, int bytes, int to)
{
	CHECK(yonder_armci_send(tag, buffer, bytes, to));
}

static int receive(const char *caller, int tag, void *buffer, int bytes, int *length, int from)
{
	check_for(caller, yonder_armci_receive(tag, buffer, &bytes, &from));
	if (length)
		*length = bytes;
	return from;
}

void armci_msg_rcv(int tag, void *buffer, int capacity, int *length, int from)
{
	receive(CALLER, tag, buffer, capacity, length, from);
}

int armci_msg_rcvany(int tag, void *buffer, int capacity, int *length)
{
	return receive(CALLER, tag, buffer, capacity, length, -1);
}

LOWER_ENTRY(void, msg_barrier, void)
{
	CHECK(yonder_armci_barrier(YONDER_ARMCI_WORLD));
}

LOWER_ENTRY(void, msg_group_barrier, ARMCI_Group *group)
{
	CHECK(yonder_armci_barrier(GROUP_ID(group)));
}

void armci_msg_bcast(void *buffer, int bytes, int root)
{
	CHECK(yonder_armci_broadcast(YONDER_ARMCI_WORLD, SCOPE_ALL, buffer, bytes, root));
}

void armci_msg_brdcst(void *buffer, int bytes, int root) __attribute__((alias("armci_msg_bcast")));

void armci_msg_bcast_scope(int scope, void *buffer, int bytes, int root)
{
	CHECK(yonder_armci_broadcast(YONDER_ARMCI_WORLD, scope, buffer, bytes, root));
}

void armci_msg_group_bcast_scope(int scope, void *buffer, int bytes, int root, ARMCI_Group *group)
{
	CHECK(yonder_armci_broadcast(GROUP_ID(group), scope, buffer, bytes, root));
}

void armci_msg_clus_brdcst(void *buffer, int bytes)
{
	CHECK(yonder_armci_broadcast(YONDER_ARMCI_WORLD, SCOPE_NODE, buffer, bytes, yonder_armci.domain_first));
}

#define REDUCE(group, scope, type) CHECK(yonder_armci_reduce(group, scope, x, n, op, type, NULL))

#define REDUCTIONS(prefix, element, type) \
	void armci_msg_##prefix##gop(element *x, int n, char *op) \
	{ \
		REDUCE(armci_default_group.id, SCOPE_ALL, type); \
	} \
	void armci_msg_clus_##prefix##gop(element *x, int n, char *op) \
	{ \
		REDUCE(YONDER_ARMCI_WORLD, SCOPE_NODE, type); \
	} \
	void armci_msg_group_##prefix##gop(element *x, int n, char *op, ARMCI_Group *group) \
	{ \
		REDUCE(GROUP_ID(group), SCOPE_ALL, type); \
	}

REDUCTIONS(i, int, ARMCI_INT)
REDUCTIONS(l, long, ARMCI_LONG)
REDUCTIONS(ll, long long, ARMCI_LONG_LONG)
REDUCTIONS(f, float, ARMCI_FLOAT)
REDUCTIONS(d, double, ARMCI_DOUBLE)

void armci_msg_gop2(void *x, int n, int type, char *op)
{
	REDUCE(YONDER_ARMCI_WORLD, SCOPE_ALL, type);
}

void armci_msg_reduce(void *x, int n, char *op, int type)
{
	REDUCE(YONDER_ARMCI_WORLD, SCOPE_ALL, type);
}

void armci_msg_reduce_to_root(void *x, int n, char *op, int type, int root)
{
	check_for("armci_msg_reduce", yonder_armci_reduce(YONDER_ARMCI_WORLD, SCOPE_ALL, x, n, op, type, &root));
}

void armci_exchange_address(void *table[], int n)
{
	CHECK(yonder_armci_reduce(YONDER_ARMCI_WORLD, SCOPE_ALL, table, n, "+", ARMCI_LONG, NULL));
}

void armci_exchange_address_grp(void *table[], int n, ARMCI_Group *group)
{
	CHECK(yonder_armci_reduce(GROUP_ID(group), SCOPE_ALL, table, n, "+", ARMCI_LONG, NULL));
}

void armci_msg_gop_scope(int scope, void *x, int n, char *op, int type)
{
	REDUCE(YONDER_ARMCI_WORLD, scope, type);
}

void armci_msg_reduce_scope(int scope, void *x, int n, char *op, int type) __attribute__((alias("armci_msg_gop_scope")));

void armci_msg_group_gop_scope(int scope, void *x, int n, char *op, int type, ARMCI_Group *group)
{
	REDUCE(GROUP_ID(group), scope, type);
}

void armci_msg_sel(void *record, int bytes, char *op, int type, int contribute)
{
	CHECK(yonder_armci_select(armci_default_group.id, SCOPE_ALL, record, bytes, op, type, contribute));
}

void armci_msg_sel_scope(int scope, void *record, int bytes, char *op, int type, int contribute)
{
	CHECK(yonder_armci_select(armci_default_group.id, scope, record, bytes, op, type, contribute));
}

void armci_msg_bintree(int scope, int *root, int *up, int *left, int *right)
{
	REQUIRE(root), REQUIRE(up), REQUIRE(left), REQUIRE(right);
	CHECK(yonder_armci_bintree(scope, root, up, left, right));
}
