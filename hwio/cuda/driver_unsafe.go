//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// The types of cuda.h.
type (
	result    int32   // CUresult
	device    int32   // CUdevice, or an ordinal
	context   uintptr // CUcontext
	stream    uintptr // CUstream
	event     uintptr // CUevent
	address   uint64  // CUdeviceptr
	vmmHandle uint64  // CUmemGenericAllocationHandle
)

// ipcHandle is CUipcMemHandle, which is passed by value.
type ipcHandle struct{ words [8]uint64 }

// vmmProperties is CUmemAllocationProp.
type vmmProperties struct {
	_            [2]int32
	locationType int32
	locationID   device
	_            [2]uint64
}

// The constants of cuda.h.
const (
	success result = 0

	pointerContext    = 1
	pointerMemoryType = 2
	pointerSyncMemops = 6
	pointerBufferID   = 7
	pointerIsManaged  = 8
	pointerOrdinal    = 9
	pointerRangeStart = 11
	pointerRangeSize  = 12

	deviceFlushOptions   = 117
	deviceWriteOrdering  = 118
	deviceSupportsDMABuf = 124

	memoryTypeHost    = 1
	memoryTypeDevice  = 2
	locationDevice    = 1
	rangeHandleDMABuf = 1
	hostPortable      = 1
	ipcLazyPeerAccess = 1
	streamNonBlocking = 1
	eventBlockingSync = 1
	eventNoTiming     = 2
	captureRelaxed    = 2

	flushFromHost       = 1
	flushCurrentContext = 0
	scopeOwner          = 100
	scopeAllDevices     = 200

	deviceCPU     device = -1
	defaultStream stream = 0
)

// entryPoints are the driver's functions, each tagged with its symbol. One that
// is optional is nil in a driver from before the version of CUDA that the tag names.
type entryPoints struct {
	Init         func(flags uint32) result          `cuda:"cuInit"`
	GetErrorName func(r result, name **byte) result `cuda:"cuGetErrorName"`

	DeviceGetCount     func(count *int32) result                              `cuda:"cuDeviceGetCount"`
	DeviceGet          func(dev *device, ordinal device) result               `cuda:"cuDeviceGet"`
	DeviceGetAttribute func(value *int32, attribute int32, dev device) result `cuda:"cuDeviceGetAttribute"`
	DeviceGetPCIBusID  func(text *byte, n int32, dev device) result           `cuda:"cuDeviceGetPCIBusId"`

	PrimaryCtxRetain  func(ctx *context, dev device) result                 `cuda:"cuDevicePrimaryCtxRetain"`
	PrimaryCtxRelease func(dev device) result                               `cuda:"cuDevicePrimaryCtxRelease_v2"`
	PrimaryCtxState   func(dev device, flags *uint32, active *int32) result `cuda:"cuDevicePrimaryCtxGetState"`
	CtxPush           func(ctx context) result                              `cuda:"cuCtxPushCurrent_v2"`
	CtxPop            func(ctx *context) result                             `cuda:"cuCtxPopCurrent_v2"`

	PointerGetAttributes func(n uint32, attributes *int32, values *unsafe.Pointer, at address) result `cuda:"cuPointerGetAttributes"`
	PointerSetAttribute  func(value *uint32, attribute int32, at address) result                      `cuda:"cuPointerSetAttribute"`
	AddressRange         func(start *address, size *uint64, at address) result                        `cuda:"cuMemGetAddressRange_v2"`
	RangeGetHandle       func(fd *int32, at address, n uintptr, kind int32, flags uint64) result      `cuda:"cuMemGetHandleForAddressRange" optional:"11.7"`
	FlushWrites          func(target, scope int32) result                                             `cuda:"cuFlushGPUDirectRDMAWrites" optional:"11.3"`

	Alloc          func(at **byte, n uintptr) result              `cuda:"cuMemAlloc_v2"`
	Free           func(at address) result                        `cuda:"cuMemFree_v2"`
	HostRegister   func(at *byte, n uintptr, flags uint32) result `cuda:"cuMemHostRegister_v2"`
	HostUnregister func(at *byte) result                          `cuda:"cuMemHostUnregister"`

	VMMRetain     func(handle *vmmHandle, at address) result               `cuda:"cuMemRetainAllocationHandle"`
	VMMProperties func(properties *vmmProperties, handle vmmHandle) result `cuda:"cuMemGetAllocationPropertiesFromHandle"`
	VMMRelease    func(handle vmmHandle) result                            `cuda:"cuMemRelease"`

	IPCGetHandle func(handle *ipcHandle, start address) result               `cuda:"cuIpcGetMemHandle"`
	IPCOpen      func(start *address, handle ipcHandle, flags uint32) result `cuda:"cuIpcOpenMemHandle_v2" optional:"11.1"`
	IPCClose     func(start address) result                                  `cuda:"cuIpcCloseMemHandle"`

	StreamCreate      func(s *stream, flags uint32) result `cuda:"cuStreamCreate"`
	StreamDestroy     func(s stream) result                `cuda:"cuStreamDestroy_v2"`
	StreamSynchronize func(s stream) result                `cuda:"cuStreamSynchronize"`
	EventCreate       func(e *event, flags uint32) result  `cuda:"cuEventCreate"`
	EventDestroy      func(e event) result                 `cuda:"cuEventDestroy_v2"`
	EventRecord       func(e event, s stream) result       `cuda:"cuEventRecord"`
	EventSynchronize  func(e event) result                 `cuda:"cuEventSynchronize"`

	ExchangeCaptureMode func(mode *int32) result             `cuda:"cuThreadExchangeStreamCaptureMode"`
	StreamIsCapturing   func(s stream, status *int32) result `cuda:"cuStreamIsCapturing"`

	CopyToHost   func(dst *byte, src address, n uintptr, s stream) result `cuda:"cuMemcpyDtoHAsync_v2"`
	CopyToDevice func(dst address, src *byte, n uintptr, s stream) result `cuda:"cuMemcpyHtoDAsync_v2"`
	CopyOnDevice func(dst, src address, n uintptr, s stream) result       `cuda:"cuMemcpyDtoDAsync_v2"`
}

// driver is a loaded CUDA driver. It is an hwio.Detector.
type driver struct {
	entryPoints

	mu       sync.Mutex
	contexts map[context]*usedContext
}

// bind makes a driver from the addresses that lookup gives for its symbols.
func bind(lookup func(symbol string) (uintptr, error)) (*driver, error) {
	d := &driver{contexts: make(map[context]*usedContext)}
	return d, bindFields(&d.entryPoints, lookup)
}

// bindFields fills in a struct of functions that are tagged as entryPoints' are.
func bindFields[T any](functions *T, lookup func(symbol string) (uintptr, error)) error {
	for field, value := range reflect.ValueOf(functions).Elem().Fields() {
		symbol := field.Tag.Get("cuda")
		if function, err := lookup(symbol); err == nil {
			purego.RegisterFunc(value.Addr().Interface(), function)
		} else if field.Tag.Get("optional") == "" {
			return fmt.Errorf("the NVIDIA driver lacks %s, so it is older than CUDA 11.0: %w", symbol, err)
		}
	}
	return nil
}

// attribute is 0 if the driver does not know it.
func (d *driver) attribute(ordinal device, attribute int32) (value int32) {
	var dev device
	if d.DeviceGet(&dev, ordinal) != success || d.DeviceGetAttribute(&value, attribute, dev) != success {
		return 0
	}
	return value
}

// check turns the result of a call into an error.
func (d *driver) check(call string, r result) error {
	if r == success {
		return nil
	}
	var name *byte
	if d.GetErrorName(r, &name) != success {
		return fmt.Errorf("%s: error %d", call, r)
	}
	return fmt.Errorf("%s: %s", call, unix.BytePtrToString(name))
}

// pointerInfo is what the driver knows of an address: all zero if nothing.
type pointerInfo struct {
	context    context
	memoryType uint32
	managed    uint32
	ordinal    device
	start      address
	size       uint64
	buffer     uint64 // never reused within the process
}

func (d *driver) pointerInfo(at address) (pointerInfo, result) {
	var p pointerInfo
	attributes := [...]int32{
		pointerContext, pointerMemoryType, pointerIsManaged,
		pointerOrdinal, pointerRangeStart, pointerRangeSize, pointerBufferID,
	}
	values := [len(attributes)]unsafe.Pointer{
		unsafe.Pointer(&p.context), unsafe.Pointer(&p.memoryType), unsafe.Pointer(&p.managed),
		unsafe.Pointer(&p.ordinal), unsafe.Pointer(&p.start), unsafe.Pointer(&p.size), unsafe.Pointer(&p.buffer),
	}
	r := d.PointerGetAttributes(uint32(len(attributes)), &attributes[0], &values[0], at)
	return p, r
}

// addressOf does not touch buf.
func addressOf(buf []byte) address { return address(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))) }

// deviceSlice spans n bytes of a GPU's addresses.
func deviceSlice(at *byte, n int) []byte { return unsafe.Slice(at, n) }
