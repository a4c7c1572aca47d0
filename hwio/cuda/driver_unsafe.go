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
	address   uint64  // CUdeviceptr
	vmmHandle uint64  // CUmemGenericAllocationHandle
)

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
	pointerIsManaged  = 8
	pointerOrdinal    = 9
	pointerRangeStart = 11
	pointerRangeSize  = 12

	memoryTypeDevice       = 2
	locationDevice         = 1
	rangePreferredLocation = 2
	rangeHandleDMABuf      = 1
	deviceSupportsDMABuf   = 124

	deviceCPU       device = -1
	streamPerThread stream = 2
)

// entryPoints are the driver's functions, each tagged with its symbol. One that
// is optional is nil in drivers from before CUDA 11.7.
type entryPoints struct {
	Init         func(flags uint32) result          `cuda:"cuInit"`
	GetErrorName func(r result, name **byte) result `cuda:"cuGetErrorName"`

	DeviceGetCount     func(count *int32) result                              `cuda:"cuDeviceGetCount"`
	DeviceGet          func(dev *device, ordinal device) result               `cuda:"cuDeviceGet"`
	DeviceGetAttribute func(value *int32, attribute int32, dev device) result `cuda:"cuDeviceGetAttribute"`

	PrimaryCtxRetain  func(ctx *context, dev device) result `cuda:"cuDevicePrimaryCtxRetain"`
	PrimaryCtxRelease func(dev device) result               `cuda:"cuDevicePrimaryCtxRelease_v2"`
	CtxPush           func(ctx context) result              `cuda:"cuCtxPushCurrent_v2"`
	CtxPop            func(ctx *context) result             `cuda:"cuCtxPopCurrent_v2"`

	PointerGetAttributes func(n uint32, attributes *int32, values *unsafe.Pointer, at address) result     `cuda:"cuPointerGetAttributes"`
	PointerSetAttribute  func(value *uint32, attribute int32, at address) result                          `cuda:"cuPointerSetAttribute"`
	RangeGetAttribute    func(value *device, size uintptr, attribute int32, at address, n uintptr) result `cuda:"cuMemRangeGetAttribute"`
	RangeGetHandle       func(fd *int32, at address, n uintptr, kind int32, flags uint64) result          `cuda:"cuMemGetHandleForAddressRange" optional:"true"`

	VMMRetain     func(handle *vmmHandle, at address) result               `cuda:"cuMemRetainAllocationHandle"`
	VMMProperties func(properties *vmmProperties, handle vmmHandle) result `cuda:"cuMemGetAllocationPropertiesFromHandle"`
	VMMRelease    func(handle vmmHandle) result                            `cuda:"cuMemRelease"`

	CopyToHost        func(dst *byte, src address, n uintptr, s stream) result `cuda:"cuMemcpyDtoHAsync_v2"`
	CopyToDevice      func(dst address, src *byte, n uintptr, s stream) result `cuda:"cuMemcpyHtoDAsync_v2"`
	StreamSynchronize func(s stream) result                                    `cuda:"cuStreamSynchronize"`
}

// driver is a loaded CUDA driver. It is an hwio.Detector.
type driver struct {
	entryPoints

	mu   sync.Mutex
	kept map[device]bool // primary contexts on which it keeps a reference
}

// bind makes a driver from the addresses that lookup gives for its symbols.
func bind(lookup func(symbol string) (uintptr, error)) (*driver, error) {
	d := &driver{kept: make(map[device]bool)}
	for field, value := range reflect.ValueOf(&d.entryPoints).Elem().Fields() {
		symbol := field.Tag.Get("cuda")
		if function, err := lookup(symbol); err == nil {
			purego.RegisterFunc(value.Addr().Interface(), function)
		} else if field.Tag.Get("optional") == "" {
			return nil, fmt.Errorf("the NVIDIA driver lacks %s, so it is older than CUDA 11.0: %w", symbol, err)
		}
	}
	return d, nil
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
}

func (d *driver) pointerInfo(at address) (pointerInfo, result) {
	var p pointerInfo
	attributes := [...]int32{
		pointerContext, pointerMemoryType, pointerIsManaged,
		pointerOrdinal, pointerRangeStart, pointerRangeSize,
	}
	values := [len(attributes)]unsafe.Pointer{
		unsafe.Pointer(&p.context), unsafe.Pointer(&p.memoryType), unsafe.Pointer(&p.managed),
		unsafe.Pointer(&p.ordinal), unsafe.Pointer(&p.start), unsafe.Pointer(&p.size),
	}
	r := d.PointerGetAttributes(uint32(len(attributes)), &attributes[0], &values[0], at)
	return p, r
}

// addressOf does not touch buf.
func addressOf(buf []byte) address { return address(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))) }
