//go:build cgo && linux && !nopmix

package bootstrap

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The little of the PMIx ABI that we use, so that building needs no PMIx headers.
typedef struct { char space[256]; uint32_t rank; } proc;
typedef struct { uint16_t type; union { _Bool flag; uint32_t u32; struct { char *at; size_t size; } bytes; char room[24]; } as; } value;
typedef struct { char key[512]; uint32_t flags; value value; } info;
enum { TYPE_BOOL = 1, TYPE_UINT32 = 14, TYPE_BYTES = 27, SCOPE_GLOBAL = 3, ERR_TYPE_MISMATCH = -18 };
#define WHOLE_JOB (UINT32_MAX - 1)

typedef struct {
	int (*init)(proc *, info *, size_t);
	int (*put)(uint8_t, const char *, value *);
	int (*commit)(void);
	int (*fence)(const proc *, size_t, const info *, size_t);
	int (*get)(const proc *, const char *, const info *, size_t, value **);
	int (*on_event)(int *, size_t, info *, size_t, void *, void *, void *);
	int (*finalize)(const info *, size_t);
	const char *(*error_string)(int);
	const char *(*version)(void);
	proc self;
} client;

// Returns NULL on success. dlerror is per thread, so it must be read in the same call.
static char *client_load(client *c, const char *path) {
	void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL); // its plug-ins look its symbols up
	int ok = library && (c->init = dlsym(library, "PMIx_Init")) && (c->put = dlsym(library, "PMIx_Put")) &&
		(c->commit = dlsym(library, "PMIx_Commit")) && (c->fence = dlsym(library, "PMIx_Fence")) &&
		(c->get = dlsym(library, "PMIx_Get")) && (c->on_event = dlsym(library, "PMIx_Register_event_handler")) &&
		(c->finalize = dlsym(library, "PMIx_Finalize")) && (c->error_string = dlsym(library, "PMIx_Error_string")) &&
		(c->version = dlsym(library, "PMIx_Get_version"));
	return ok ? NULL : strdup(dlerror());
}

static int leaving;

static void launcher_lost(void) {
	static const char text[] = "yonder: exiting, because the launcher is gone\n";
	if (__atomic_load_n(&leaving, __ATOMIC_SEQ_CST)) return;
	(void)!write(2, text, sizeof text - 1);
	_exit(1);
}

static int client_init(client *c, uint32_t *size) {
	static int lost[] = {-61, -101}; // "lost connection", in PMIx 4 and later, and before
	int status = c->init(&c->self, NULL, 0);
	if (status) return status;
	c->on_event(lost, 2, NULL, 0, launcher_lost, NULL, NULL);
	proc job = c->self;
	job.rank = WHOLE_JOB;
	value *v;
	if ((status = c->get(&job, "pmix.job.size", NULL, 0, &v))) return status;
	*size = v->as.u32;
	status = v->type == TYPE_UINT32 ? 0 : ERR_TYPE_MISMATCH;
	free(v);
	return status;
}

static int client_put(client *c, const char *key, char *bytes, size_t size) {
	value v = {TYPE_BYTES, {.bytes = {bytes, size}}};
	int status = c->put(SCOPE_GLOBAL, key, &v);
	return status ? status : c->commit();
}

static int client_fence(client *c) {
	info collect = {"pmix.collect", 0, {TYPE_BOOL, {.flag = 1}}};
	return c->fence(NULL, 0, &collect, 1);
}

// The caller frees *bytes.
static int client_get(client *c, uint32_t rank, const char *key, char **bytes, size_t *size) {
	proc owner = c->self;
	owner.rank = rank;
	value *v;
	int status = c->get(&owner, key, NULL, 0, &v);
	if (status) return status;
	if (v->type == TYPE_BYTES && v->as.bytes.size) *bytes = v->as.bytes.at, *size = v->as.bytes.size;
	else status = ERR_TYPE_MISMATCH;
	free(v);
	return status;
}

static int client_finalize(client *c) {
	__atomic_store_n(&leaving, 1, __ATOMIC_SEQ_CST);
	return c->finalize(NULL, 0);
}

static const char *client_error(client *c, int status) { return c->error_string(status); }
static const char *client_version(client *c) { return c->version(); }
*/
import "C"

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// pmix is the store of a launcher that speaks PMIx, through a library loaded at run time.
type pmix struct{ client *C.client }

func loadPMIx() (pmix, error) {
	p := pmix{new(C.client)}
	if failure := C.client_load(p.client, cString(settings.PMIxLibrary.Text())); failure != nil {
		defer C.free(unsafe.Pointer(failure))
		return p, errors.New(C.GoString(failure))
	}
	return p, nil
}

func cString(s string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.SliceData([]byte(s + "\x00"))))
}

// ProbePMIx returns the version of the PMIx library that this program would use.
func ProbePMIx() (string, error) {
	p, err := loadPMIx()
	if err != nil {
		return "", err
	}
	return C.GoString(C.client_version(p.client)), nil
}

func openPMIx(ctx context.Context) (joiner, error) {
	p, err := loadPMIx()
	if err != nil {
		return nil, fmt.Errorf("the launcher speaks PMIx, but its library is missing (%w): "+
			"give its path in YONDER_PMIX_LIBRARY, or %s", err, withoutPMIx)
	}
	var size C.uint32_t
	err = p.call(ctx, func() C.int { return C.client_init(p.client, &size) })
	if err != nil {
		return nil, fmt.Errorf("PMIX_NAMESPACE is set, but the launcher cannot be reached: %w", err)
	}
	if size > MaxRanks || p.client.self.rank >= size {
		return nil, fmt.Errorf("PMIx says that this is rank %d of %d", p.client.self.rank, size)
	}
	return storeJoiner("PMIx", p, int(p.client.self.rank), int(size)), nil
}

// call stops waiting when ctx ends. The library cannot be interrupted, so the call itself goes on.
func (p pmix) call(ctx context.Context, f func() C.int) error {
	done := make(chan C.int, 1)
	go func() { done <- f() }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case status := <-done:
		if status != 0 {
			return fmt.Errorf("PMIx error %s", C.GoString(C.client_error(p.client, status)))
		}
		return nil
	}
}

func (p pmix) put(ctx context.Context, key string, value []byte) error {
	padded := cString(string(value)) // never empty, which some versions mishandle
	return p.call(ctx, func() C.int { return C.client_put(p.client, cString(key), padded, C.size_t(len(value)+1)) })
}

func (p pmix) fence(ctx context.Context) error {
	return p.call(ctx, func() C.int { return C.client_fence(p.client) })
}

func (p pmix) get(ctx context.Context, rank int, key string) ([]byte, error) {
	var at *C.char
	var size C.size_t
	get := func() C.int { return C.client_get(p.client, C.uint32_t(rank), cString(key), &at, &size) }
	if err := p.call(ctx, get); err != nil {
		return nil, err
	}
	defer C.free(unsafe.Pointer(at))
	return bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(at)), size-1)), nil
}

func (pmix) showsEarlyPuts() bool { return true }

func (p pmix) finalize() error {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	return p.call(ctx, func() C.int { return C.client_finalize(p.client) })
}
