// A stand-in for NVIDIA's driver, with two GPUs. Their memory is in files, at addresses
// that fault when touched, so IPC handles and dma-bufs move real bytes between processes.
//
// A call fails where the manual gives an error. Where the manual says that behaviour is
// undefined, the process aborts. control.c lists what a test can set and read.
#define _GNU_SOURCE
#include <cuda.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
	GPUS = 2,
	FIRST_DEVICE = 10, // a CUdevice is not its ordinal here, so that mixing the two up shows
	MAX_IMPORTERS = 64,
};

// Objects are never freed, so that a use after their end is caught.
struct CUctx_st {
	int gpu, retained;
	bool alive;
};

// The last page of a memory's file, which every process that has it open shares.
struct trailer {
	pid_t importers[MAX_IMPORTERS];
};

enum origin { PLAIN, MANAGED, POOLED, VMM, PINNED, IMPORTED };

struct memory {
	LIST_ENTRY(memory) all;
	enum origin origin;
	CUdeviceptr start;
	size_t size;
	CUcontext context;
	int gpu, fd, opens, copies;
	unsigned long long id;
	bool portable;
	char *bytes;
	char *flushed; // what a running kernel sees, once the memory has been exported
	struct trailer *trailer;
	CUmemAllocationProp properties;
	CUipcMemHandle handle;
};

extern LIST_HEAD(memories, memory) memories;

// One lock guards everything. ENTER takes it until the function returns.
CUresult enter(const char *symbol);
void leave(CUresult *);
#define ENTER                                                      \
	__attribute__((cleanup(leave))) CUresult entered = enter(__func__); \
	if (entered)                                                   \
		return entered
#define ENTER_CONTEXT \
	ENTER;            \
	if (!current())   \
		return CUDA_ERROR_INVALID_CONTEXT

// After ENTER, in a call that is "potentially unsafe" during a graph capture.
bool spoils_capture(void);
// Before a use of the default stream.
bool spoils_blocking_capture(void);
bool is_blocking(CUstream s);
#define UNSAFE_IN_CAPTURE \
	if (spoils_capture()) \
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED

long *variable(const char *name);
void wait_until_zero(const char *name);
// Waits for the kernel, and lets no copy start meanwhile.
void wait_exclusively(void);
void require(bool condition, const char *rule);

CUcontext current(void);
struct memory *find(CUdeviceptr at, size_t n);
struct memory *add(enum origin origin, int fd, size_t size, CUdeviceptr at);
void discard(struct memory *m);
size_t whole_pages(size_t n);
