// What the two halves of Photon share. Handles and integer IDs are no pointers, so they cross into Go as integers.
#ifndef YONDER_PHOTON_SHARED_H
#define YONDER_PHOTON_SHARED_H

#include "../include/photon.h"

struct yonder_photon_id {
	uint64_t integer;
	void *bytes;
	uint32_t size;
};

enum { YONDER_PHOTON_LONGEST_ID = 4096 };

// What a probe has found. The caller sets id.bytes to room for the longest.
struct yonder_photon_probe {
	int found, source, remaining;
	struct yonder_photon_id id;
};

#endif
