// The ways by which memory leaves its process: IPC handles, and dma-bufs.
#include "standin.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

struct handle {
	pid_t pid;
	int fd, gpu;
	size_t size;
	ino_t file;
};
_Static_assert(sizeof(struct handle) <= CU_IPC_HANDLE_SIZE);

static int reopen(pid_t pid, int fd) {
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
	return open(path, O_RDWR | O_CLOEXEC);
}

static ino_t file_of(int fd) {
	struct stat s;
	return fstat(fd, &s) ? 0 : s.st_ino;
}

// Like the driver, it gives the handle of the whole allocation for any address in it.
CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr at) {
	ENTER_CONTEXT;
	struct memory *m = find(at, 0);
	if (!m || m->origin != PLAIN)
		return CUDA_ERROR_INVALID_VALUE;
	struct handle h;
	memset(&h, 0, sizeof h);
	h.pid = getpid(), h.fd = m->fd, h.gpu = m->gpu, h.size = m->size, h.file = file_of(m->fd);
	// The handle's last bytes matter too, so that passing it wrongly shows.
	memset(out, 0xa5, sizeof *out);
	memcpy(out, &h, sizeof h);
	return CUDA_SUCCESS;
}

static void swap_importer(struct memory *m, pid_t from, pid_t to) {
	for (int i = 0; i < MAX_IMPORTERS; i++)
		if (__sync_bool_compare_and_swap(&m->trailer->importers[i], from, to))
			return;
	require(false, "too many importers");
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *at, CUipcMemHandle in, unsigned flags) {
	ENTER_CONTEXT;
	struct handle h;
	memcpy(&h, &in, sizeof h);
	if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || in.reserved[sizeof in - 1] != (char)0xa5)
		return CUDA_ERROR_INVALID_VALUE;
	if (h.pid == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (h.gpu != current()->gpu && !*variable("peer_access"))
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	struct memory *m;
	LIST_FOREACH(m, &memories, all)
		if (m->origin == IMPORTED && m->gpu == current()->gpu && !memcmp(&m->handle, &in, sizeof in))
			break;
	if (m && m->context != current())
		return CUDA_ERROR_INVALID_CONTEXT; // only one context of a device may open it
	if (!m) {
		int fd = reopen(h.pid, h.fd);
		if (file_of(fd) != h.file)
			return close(fd), CUDA_ERROR_INVALID_HANDLE;
		(m = add(IMPORTED, fd, h.size, 0))->handle = in;
		swap_importer(m, 0, getpid());
		++*variable("imports");
	}
	m->opens++, *at = m->start;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr at) {
	ENTER_CONTEXT;
	wait_exclusively();
	struct memory *m = find(at, 0);
	if (!m || m->origin != IMPORTED || m->start != at || m->context != current())
		return CUDA_ERROR_INVALID_VALUE;
	if (!--m->opens) {
		swap_importer(m, getpid(), 0);
		discard(m);
		--*variable("imports");
	}
	return CUDA_SUCCESS;
}

// The dma-buf is the memory's file, from its position on, as the stand-in for libibverbs expects.
CUresult cuMemGetHandleForAddressRange(void *out, CUdeviceptr at, size_t n, CUmemRangeHandleType type, unsigned long long flags) {
	ENTER_CONTEXT;
	if (!*variable("dmabuf"))
		return CUDA_ERROR_NOT_SUPPORTED;
	struct memory *m = find(at, 0);
	if (!m || (m->origin != PLAIN && m->origin != VMM) || m->gpu != current()->gpu || !*variable("exportable") ||
	    type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags || (at | n) % getpagesize() || at - m->start + n > whole_pages(m->size))
		return CUDA_ERROR_INVALID_VALUE;
	int fd = *(int *)out = reopen(getpid(), m->fd);
	lseek(fd, at - m->start, SEEK_SET);
	m->flushed = m->flushed ?: calloc(1, m->size);
	return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target, CUflushGPUDirectRDMAWritesScope scope) {
	ENTER_CONTEXT;
	if (!(*variable("flush_options") & CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST))
		return CUDA_ERROR_NOT_SUPPORTED;
	if (target != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX ||
	    (scope != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER && scope != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES))
		return CUDA_ERROR_INVALID_VALUE;
	struct memory *m;
	LIST_FOREACH(m, &memories, all)
		if (m->flushed && m->gpu == current()->gpu)
			memcpy(m->flushed, m->bytes, m->size);
	return CUDA_SUCCESS;
}

// standin_kernel_read reads exported memory as a kernel that was already running would.
CUresult standin_kernel_read(void *to, CUdeviceptr from, size_t n) {
	ENTER;
	struct memory *m = find(from, n);
	if (!m || !m->flushed)
		return CUDA_ERROR_INVALID_VALUE;
	memcpy(to, (*variable("ordering") ? m->bytes : m->flushed) + (from - m->start), n);
	return CUDA_SUCCESS;
}
