/* ARMCI's messages and collectives. Every root is a rank of the whole job. */
#ifndef YONDER_ARMCI_MESSAGE_H
#define YONDER_ARMCI_MESSAGE_H

#if defined(__GNUC__) && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Who takes part: every member, those in the caller's domain, or the first of each domain. */
enum { SCOPE_ALL, SCOPE_NODE, SCOPE_MASTERS };
enum { ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE };

/* Between these two, the calls below work without ARMCI_Init. In a library built for an MPI they also start and end
 * that, unless the program has started it. */
void armci_msg_init(int *argc, char ***argv);
void armci_msg_finalize(void);
void armci_msg_abort(int code);

int armci_msg_me(void);
int armci_msg_nproc(void);
/* Seconds since some moment in the past. */
double armci_timer(void);

/* Blocking, and ordered between two ranks. length may be NULL. rcvany returns the sender. */
void armci_msg_snd(int tag, void *buffer, int bytes, int to);
void armci_msg_rcv(int tag, void *buffer, int capacity, int *length, int from);
int armci_msg_rcvany(int tag, void *buffer, int capacity, int *length);

/* The puts and accumulates that members made to each other before these have landed after them. */
void armci_msg_barrier(void);
void armci_msg_group_barrier(ARMCI_Group *group);
void parmci_msg_barrier(void);
void parmci_msg_group_barrier(ARMCI_Group *group);

void armci_msg_bcast(void *buffer, int bytes, int root);
void armci_msg_brdcst(void *buffer, int bytes, int root);
void armci_msg_bcast_scope(int scope, void *buffer, int bytes, int root);
void armci_msg_group_bcast_scope(int scope, void *buffer, int bytes, int root, ARMCI_Group *group);

/* Reductions of n elements, whose result every member gets. op is +, -, *, min, max, abs, absmin or absmax, and for
 * integers also &&, ||, &, |, land, lor, band, bor or or.
 *
 * The five typed ones without a group, and the two selections below, span the default group, as Global Arrays' norms and
 * its search for an element need. Every other collective without a group spans the job. */
void armci_msg_igop(int *x, int n, char *op);
void armci_msg_lgop(long *x, int n, char *op);
void armci_msg_llgop(long long *x, int n, char *op);
void armci_msg_fgop(float *x, int n, char *op);
void armci_msg_dgop(double *x, int n, char *op);
void armci_msg_gop2(void *x, int n, int type, char *op);
void armci_msg_gop_scope(int scope, void *x, int n, char *op, int type);
void armci_msg_reduce(void *x, int n, char *op, int type);
void armci_msg_reduce_scope(int scope, void *x, int n, char *op, int type);
void armci_msg_group_igop(int *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_lgop(long *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_llgop(long long *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_fgop(float *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_dgop(double *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_gop_scope(int scope, void *x, int n, char *op, int type, ARMCI_Group *group);

/* ARMCI's reference page gives reduce a fifth argument, a root. Only that rank's x then changes. */
void armci_msg_reduce_to_root(void *x, int n, char *op, int type, int root);
#define armci_msg_reduce(...) ARMCI_IF_SIX_(armci_msg_reduce_to_root, armci_msg_reduce, 0, __VA_ARGS__)(__VA_ARGS__)

/* Within the caller's domain. The root is its first rank. */
void armci_msg_clus_brdcst(void *buffer, int bytes);
void armci_msg_clus_igop(int *x, int n, char *op);
void armci_msg_clus_lgop(long *x, int n, char *op);
void armci_msg_clus_llgop(long long *x, int n, char *op);
void armci_msg_clus_fgop(float *x, int n, char *op);
void armci_msg_clus_dgop(double *x, int n, char *op);
/* Among count consecutive members of a group, from the first of them. */
void armci_grp_clus_brdcst(void *buffer, int bytes, int first, int count, ARMCI_Group *group);

/* Each member fills its own entries and leaves the others NULL. All then have them all. */
void armci_exchange_address(void *table[], int n);
void armci_exchange_address_grp(void *table[], int n, ARMCI_Group *group);

/* A record begins with a key of the type. Every member gets the record with the "min" or "max" key among those that
 * contribute. The lowest rank wins a tie. */
void armci_msg_sel(void *record, int bytes, char *op, int type, int contribute);
void armci_msg_sel_scope(int scope, void *record, int bytes, char *op, int type, int contribute);

/* The caller's neighbours in a binary tree of the scope, or -1. */
void armci_msg_bintree(int scope, int *root, int *up, int *left, int *right);

#ifdef __cplusplus
}
#endif

#endif
