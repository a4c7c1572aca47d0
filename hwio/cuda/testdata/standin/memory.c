// Allocation, and what the driver says of an address. Calls that may synchronise the
// device implicitly do so here.
#include "standin.h"

#include <sys/mman.h>

enum { GPU_BYTES = 1 << 30 };

struct memories memories;

size_t whole_pages(size_t n) { return (n + getpagesize() - 1) / getpagesize() * getpagesize(); }

struct memory *find(CUdeviceptr at, size_t n) {
	struct memory *m;
	LIST_FOREACH(m, &memories, all)
		if (at - m->start < m->size)
			return n <= m->size - (at - m->start) ? m : NULL;
	return NULL;
}

static CUdeviceptr reserve(size_t size) {
	return (CUdeviceptr)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

// add makes memory of a file, or of a new one if fd is -1, and reserves addresses if at is 0.
struct memory *add(enum origin origin, int fd, size_t size, CUdeviceptr at) {
	static unsigned long long last_id;
	struct memory *m = malloc(sizeof *m);
	*m = (struct memory){.origin = origin, .start = at ?: reserve(size), .size = size, .fd = fd, .id = ++last_id};
	if (origin != VMM)
		m->gpu = current()->gpu, m->context = origin == POOLED ? NULL : current();
	LIST_INSERT_HEAD(&memories, m, all);
	if (origin == PINNED)
		return m;
	if (fd < 0)
		require(!ftruncate(m->fd = memfd_create("gpu", MFD_CLOEXEC), whole_pages(size) + getpagesize()), "no room for a file");
	m->bytes = mmap(NULL, whole_pages(size) + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, m->fd, 0);
	require(m->bytes != MAP_FAILED, "no room for a mapping");
	m->trailer = (struct trailer *)(m->bytes + whole_pages(size));
	return m;
}

void discard(struct memory *m) {
	require(!m->copies, "memory is released during a copy");
	LIST_REMOVE(m, all);
	if (m->origin == PINNED) {
		--*variable("pinned");
	} else {
		if (m->origin != VMM)
			munmap((void *)m->start, m->size);
		munmap(m->bytes, whole_pages(m->size) + getpagesize());
		close(m->fd);
	}
	free(m->flushed);
	free(m);
}

static CUresult allocate(enum origin origin, CUdeviceptr *at, size_t size) {
	if (!size || size > GPU_BYTES)
		return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
	*at = add(origin, -1, size, 0)->start;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *at, size_t size) {
	ENTER_CONTEXT;
	UNSAFE_IN_CAPTURE;
	return allocate(PLAIN, at, size);
}

CUresult cuMemAllocManaged(CUdeviceptr *at, size_t size, unsigned) {
	ENTER_CONTEXT;
	return allocate(MANAGED, at, size);
}

CUresult cuMemAllocAsync(CUdeviceptr *at, size_t size, CUstream) {
	ENTER_CONTEXT;
	return allocate(POOLED, at, size);
}

CUresult cuMemFree(CUdeviceptr at) {
	ENTER_CONTEXT;
	UNSAFE_IN_CAPTURE;
	wait_exclusively();
	struct memory *m = find(at, 0);
	if (!m || m->start != at || m->origin > POOLED)
		return CUDA_ERROR_INVALID_VALUE;
	for (int i = 0; i < MAX_IMPORTERS; i++) {
		pid_t importer = __atomic_load_n(&m->trailer->importers[i], __ATOMIC_SEQ_CST);
		require(!importer || getpgid(importer) < 0, "memory is freed while another process has it open");
	}
	discard(m);
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *at, size_t size, unsigned flags) {
	ENTER_CONTEXT;
	UNSAFE_IN_CAPTURE;
	wait_until_zero("kernel");
	struct memory *m;
	CUdeviceptr first = (CUdeviceptr)at / getpagesize() * getpagesize(), end = whole_pages((size_t)at + size);
	LIST_FOREACH(m, &memories, all)
		if (m->start < end && first < m->start + m->size)
			return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	add(PINNED, -1, size, (CUdeviceptr)at)->portable = flags & CU_MEMHOSTREGISTER_PORTABLE;
	++*variable("pinned");
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *at) {
	ENTER_CONTEXT;
	UNSAFE_IN_CAPTURE;
	wait_exclusively();
	struct memory *m = find((CUdeviceptr)at, 0);
	if (!m || m->origin != PINNED || m->start != (CUdeviceptr)at)
		return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
	discard(m);
	return CUDA_SUCCESS;
}

// An address that the driver does not know is no error, and has null attributes.
CUresult cuPointerGetAttributes(unsigned n, CUpointer_attribute *attributes, void **values, CUdeviceptr at) {
	ENTER;
	struct memory *m = find(at, 0) ?: &(struct memory){.gpu = CU_DEVICE_INVALID};
	bool on_host = m->origin == PINNED || (m->origin == VMM && m->gpu < 0);
#define GIVE(attribute, type, value)         \
	case CU_POINTER_ATTRIBUTE_##attribute:   \
		*(type *)values[i] = value;          \
		break
	for (unsigned i = 0; i < n; i++)
		switch (attributes[i]) {
			GIVE(CONTEXT, CUcontext, m->context);
			GIVE(MEMORY_TYPE, unsigned, !m->size ? 0 : on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
			GIVE(IS_MANAGED, unsigned, m->origin == MANAGED);
			GIVE(DEVICE_ORDINAL, int, m->gpu);
			GIVE(RANGE_START_ADDR, CUdeviceptr, m->start);
			GIVE(RANGE_SIZE, size_t, m->size);
			GIVE(BUFFER_ID, unsigned long long, m->id);
		default:
			return CUDA_ERROR_INVALID_VALUE;
		}
	return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr at) {
	ENTER_CONTEXT;
	struct memory *m = find(at, 0);
	if (!m || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || *(const unsigned *)value != 1)
		return CUDA_ERROR_INVALID_VALUE;
	return m->origin == VMM ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr at) {
	ENTER_CONTEXT;
	struct memory *m = find(at, 0);
	if (!m)
		return CUDA_ERROR_NOT_FOUND;
	*start = m->start, *size = m->size;
	return CUDA_SUCCESS;
}

// Virtual memory management. A handle points to a copy of its properties.

static CUmemGenericAllocationHandle new_handle(const CUmemAllocationProp *properties) {
	++*variable("handles");
	return (uintptr_t)memcpy(malloc(sizeof *properties), properties, sizeof *properties);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t, const CUmemAllocationProp *properties, unsigned long long) {
	ENTER;
	*handle = new_handle(properties);
	return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *at) {
	ENTER;
	struct memory *m = find((CUdeviceptr)at, 0);
	if (!m || m->origin != VMM)
		return CUDA_ERROR_INVALID_VALUE;
	*handle = new_handle(&m->properties);
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle) {
	ENTER;
	*properties = *(CUmemAllocationProp *)handle;
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
	ENTER;
	--*variable("handles");
	free((void *)handle);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *at, size_t size, size_t, CUdeviceptr, unsigned long long) {
	ENTER;
	*at = reserve(size);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr at, size_t size, size_t, CUmemGenericAllocationHandle handle, unsigned long long) {
	ENTER;
	struct memory *m = add(VMM, -1, size, at);
	m->properties = *(CUmemAllocationProp *)handle;
	m->gpu = m->properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE ? m->properties.location.id : CU_DEVICE_INVALID;
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr at, size_t size, const CUmemAccessDesc *, size_t) {
	ENTER;
	return find(at, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr at, size_t size) {
	ENTER;
	struct memory *m = find(at, size);
	if (!m || m->origin != VMM)
		return CUDA_ERROR_INVALID_VALUE;
	discard(m);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr at, size_t size) {
	ENTER;
	return munmap((void *)at, size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}
