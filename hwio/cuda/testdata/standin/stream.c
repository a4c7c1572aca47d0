// Streams, events and copies. A copy moves its bytes only when something waits for it,
// and on any stream but a non-blocking one, only after the default stream's kernel.
#include "standin.h"

struct copy {
	STAILQ_ENTRY(copy) queue;
	void *to;
	const void *from;
	size_t n;
	struct memory *uses[2];
};

struct CUstream_st {
	CUcontext context;
	bool alive, blocking;
	unsigned long queued, done;
	STAILQ_HEAD(, copy) copies;
};

struct CUevent_st {
	CUcontext context;
	bool alive;
	CUstream stream; // NULL until it is recorded
	unsigned long after;
};

static CUstream resolve(CUstream s) {
	static __thread struct CUstream_st implicit;
	if (s == NULL || s == CU_STREAM_LEGACY || s == CU_STREAM_PER_THREAD) {
		s = &implicit;
		s->context = current(), s->alive = s->blocking = true;
		if (STAILQ_EMPTY(&s->copies))
			STAILQ_INIT(&s->copies);
	}
	require(s->alive && s->context->alive, "a stream is used after its end, or its context's");
	return s;
}

bool is_blocking(CUstream s) { return resolve(s)->blocking; }

static void check_event(CUevent e) { require(e->alive && e->context->alive, "an event is used after its end, or its context's"); }

static void run(CUstream s, unsigned long until) {
	if (s->blocking)
		wait_until_zero("kernel");
	wait_until_zero("hold");
	for (; s->done < until; s->done++) {
		struct copy *c = STAILQ_FIRST(&s->copies);
		STAILQ_REMOVE_HEAD(&s->copies, queue);
		memmove(c->to, c->from, c->n);
		for (int i = 0; i < 2; i++)
			if (c->uses[i])
				c->uses[i]->copies--;
		free(c);
	}
}

CUresult cuStreamCreate(CUstream *s, unsigned flags) {
	ENTER_CONTEXT;
	*s = malloc(sizeof **s);
	**s = (struct CUstream_st){current(), true, !(flags & CU_STREAM_NON_BLOCKING)};
	STAILQ_INIT(&(*s)->copies);
	++*variable("streams");
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream s) {
	ENTER;
	require(STAILQ_EMPTY(&resolve(s)->copies), "a stream ends with a copy that nothing waited for");
	s->alive = false;
	--*variable("streams");
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream s) {
	ENTER_CONTEXT;
	UNSAFE_IN_CAPTURE;
	if (!s && spoils_blocking_capture())
		return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	s = resolve(s);
	run(s, s->queued);
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *e, unsigned flags) {
	ENTER_CONTEXT;
	if (flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
		return CUDA_ERROR_INVALID_VALUE;
	*e = malloc(sizeof **e);
	**e = (struct CUevent_st){current(), true};
	++*variable("events");
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent e) {
	ENTER;
	check_event(e);
	e->alive = false;
	--*variable("events");
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent e, CUstream s) {
	ENTER_CONTEXT;
	check_event(e);
	if ((s = resolve(s))->context != e->context)
		return CUDA_ERROR_INVALID_HANDLE;
	e->stream = s, e->after = s->queued;
	return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent e) {
	ENTER;
	UNSAFE_IN_CAPTURE;
	check_event(e);
	if (e->stream)
		run(e->stream, e->after);
	return CUDA_SUCCESS;
}

// One side of a copy.
struct side {
	char *bytes; // NULL if the address is bad
	struct memory *memory;
};

static struct side on_device(CUdeviceptr at, size_t n) {
	struct memory *m = find(at, n);
	if (!m || m->origin == PINNED || (m->origin == IMPORTED && m->context != current()))
		return (struct side){};
	return (struct side){m->bytes + (at - m->start), m};
}

static struct side on_host(const void *at, size_t n) {
	struct memory *m = find((CUdeviceptr)at, n);
	if (m && m->origin != PINNED)
		return (struct side){};
	*variable("pageable") += !m || (!m->portable && m->context != current());
	return (struct side){(char *)at, m};
}

static CUresult enqueue(struct side to, struct side from, size_t n, CUstream s) {
	if (!to.bytes || !from.bytes)
		return CUDA_ERROR_INVALID_VALUE;
	if ((s = resolve(s))->context != current())
		return CUDA_ERROR_INVALID_HANDLE;
	struct copy *c = malloc(sizeof *c);
	*c = (struct copy){.to = to.bytes, .from = from.bytes, .n = n, .uses = {to.memory, from.memory}};
	for (int i = 0; i < 2; i++)
		if (c->uses[i])
			c->uses[i]->copies++;
	STAILQ_INSERT_TAIL(&s->copies, c, queue);
	s->queued++;
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t n, CUstream s) {
	ENTER_CONTEXT;
	wait_until_zero("exclusive");
	return enqueue(on_host(to, n), on_device(from, n), n, s);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t n, CUstream s) {
	ENTER_CONTEXT;
	wait_until_zero("exclusive");
	return enqueue(on_device(to, n), on_host(from, n), n, s);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s) {
	ENTER_CONTEXT;
	wait_until_zero("exclusive");
	return enqueue(on_device(to, n), on_device(from, n), n, s);
}
