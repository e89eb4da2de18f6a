/* ARMCI-MPI's extensions. */
#ifndef YONDER_ARMCIX_H
#define YONDER_ARMCIX_H

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over parent. Members that give one color form a group, ordered by key. A negative color gets an empty one. */
int ARMCIX_Group_split(ARMCI_Group *parent, int color, int key, ARMCI_Group *created);
int ARMCIX_Group_dup(ARMCI_Group *parent, ARMCI_Group *created);

/* Any number of sets of mutexes, each on a group. They work as ARMCI_Lock does, and proc is a rank of the job. Trylock
 * returns 0 if it has taken the mutex. */
typedef struct armcix_mutex_hdl_s *armcix_mutex_hdl_t;
armcix_mutex_hdl_t ARMCIX_Create_mutexes_hdl(int count, ARMCI_Group *group);
int ARMCIX_Destroy_mutexes_hdl(armcix_mutex_hdl_t set);
void ARMCIX_Lock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);
int ARMCIX_Trylock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);
void ARMCIX_Unlock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);

/* Polls once, MPI too. ARMCI's own transfers never need it. */
void ARMCIX_Progress(void);

#ifdef __cplusplus
}
#endif

#endif
