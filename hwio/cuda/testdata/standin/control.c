// Variables, for standin_set and standin_get. Settings:
//
//	gpus=2  dmabuf=1  exportable=1  peer_access=1
//	ordering=0  flush_options=1   the attributes for GPUDirect RDMA writes
//	kernel=1      a kernel runs on the default stream, until this is 0 again
//	hold=1        no copy ends, until this is 0 again
//	fail:SYMBOL   the result of that function
//
// Counts:
//
//	SYMBOL        calls of that function
//	waiting       threads that wait for kernel, hold or exclusive
//	exclusive     those of them that let no copy start
//	pageable      copies whose host side was not pinned
//	pinned, streams, events, imports, handles, retained   what exists now
#include "standin.h"

#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool initialised;

static struct {
	const char *name;
	long value;
} variables[256] = {{"gpus", GPUS}, {"dmabuf", 1}, {"exportable", 1}, {"peer_access", 1}, {"flush_options", 1}};

long *variable(const char *name) {
	for (size_t i = 0;; i++) {
		require(i < sizeof variables / sizeof *variables, "too many variables");
		if (!variables[i].name)
			variables[i].name = strdup(name);
		if (!strcmp(variables[i].name, name))
			return &variables[i].value;
	}
}

long standin_get(const char *name) {
	pthread_mutex_lock(&lock);
	long value = *variable(name);
	pthread_mutex_unlock(&lock);
	return value;
}

void standin_set(const char *name, long value) {
	pthread_mutex_lock(&lock);
	*variable(name) = value;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

void wait_until_zero(const char *name) {
	++*variable("waiting");
	while (*variable(name))
		pthread_cond_wait(&changed, &lock);
	--*variable("waiting");
}

void wait_exclusively(void) {
	++*variable("exclusive");
	wait_until_zero("kernel");
	--*variable("exclusive");
	pthread_cond_broadcast(&changed);
}

void require(bool condition, const char *rule) {
	if (!condition) {
		fprintf(stderr, "CUDA stand-in: %s\n", rule);
		abort();
	}
}

CUresult enter(const char *symbol) {
	char failure[80];
	snprintf(failure, sizeof failure, "fail:%s", symbol);
	pthread_mutex_lock(&lock);
	++*variable(symbol);
	if (*variable(failure))
		return *variable(failure);
	initialised |= !strcmp(symbol, "cuInit");
	return initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

void leave(CUresult *) { pthread_mutex_unlock(&lock); }

CUresult cuInit(unsigned flags) {
	ENTER;
	return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(e) \
	case e:     \
		return *name = #e, CUDA_SUCCESS
	switch (error) {
		NAME(CUDA_ERROR_INVALID_VALUE);
		NAME(CUDA_ERROR_OUT_OF_MEMORY);
		NAME(CUDA_ERROR_NOT_INITIALIZED);
		NAME(CUDA_ERROR_INVALID_DEVICE);
		NAME(CUDA_ERROR_INVALID_CONTEXT);
		NAME(CUDA_ERROR_INVALID_HANDLE);
		NAME(CUDA_ERROR_NOT_SUPPORTED);
		NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
		NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
		NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	default:
		return *name = NULL, CUDA_ERROR_INVALID_VALUE;
	}
}
