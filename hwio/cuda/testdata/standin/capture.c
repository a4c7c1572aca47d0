// Graph capture: one at a time, of nothing. While one is in the global mode, a call that may
// wait or allocate fails and spoils it, unless the calling thread has left that mode.
// One on a blocking stream is spoiled by any use of the default stream.
#include "standin.h"

static CUstream capturing;
static bool global, spoiled;
static __thread CUstreamCaptureMode mode;

bool spoils_capture(void) {
	bool prohibited = capturing && global && mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
	spoiled |= prohibited;
	return prohibited;
}

static bool excludes_default_stream(void) { return capturing && is_blocking(capturing); }

bool spoils_blocking_capture(void) {
	spoiled |= excludes_default_stream();
	return excludes_default_stream();
}

CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus *status) {
	ENTER_CONTEXT;
	if (!s && excludes_default_stream())
		return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	*status = s && s == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
	return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *other) {
	ENTER;
	CUstreamCaptureMode old = mode;
	mode = *other, *other = old;
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream s, CUstreamCaptureMode how) {
	ENTER_CONTEXT;
	require(!capturing, "two captures at once");
	capturing = s, global = how == CU_STREAM_CAPTURE_MODE_GLOBAL, spoiled = false;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream s, CUgraph *graph) {
	ENTER_CONTEXT;
	require(s == capturing, "a capture ends that has not begun");
	capturing = NULL, *graph = spoiled ? NULL : malloc(1);
	return spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
	ENTER;
	free(graph);
	return CUDA_SUCCESS;
}
