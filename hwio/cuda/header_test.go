//go:build linux && (amd64 || arm64) && !tagwire_portable

package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestAgainstHeader has a C compiler check every constant, layout, symbol and
// signature against cuda.h.
func TestAgainstHeader(t *testing.T) {
	include := os.Getenv("TWTEST_CUDA_INCLUDE")
	if include == "" {
		t.Skip("set TWTEST_CUDA_INCLUDE to the directory that holds cuda.h")
	}
	header, err := os.ReadFile(filepath.Join(include, "cuda.h"))
	require.NoError(t, err)

	claims := constantClaims()
	for field := range reflect.TypeFor[entryPoints]().Fields() {
		claims = append(claims, signatureClaims(t, header, field)...)
	}
	source := `#include <stddef.h>
#include <cuda.h>
#define TEXT(x) #x
#define SYMBOL(x) TEXT(x)
`
	for _, claim := range claims {
		source += fmt.Sprintf("_Static_assert(%s, %q);\n", claim, claim)
	}
	cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-I", include, "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	output, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func constantClaims() (claims []string) {
	properties := reflect.TypeFor[vmmProperties]()
	offset := func(name string) int {
		field, _ := properties.FieldByName(name)
		return int(field.Offset)
	}
	for expression, value := range map[string]int{
		"CUDA_SUCCESS":                          int(success),
		"CU_POINTER_ATTRIBUTE_CONTEXT":          pointerContext,
		"CU_POINTER_ATTRIBUTE_MEMORY_TYPE":      pointerMemoryType,
		"CU_POINTER_ATTRIBUTE_SYNC_MEMOPS":      pointerSyncMemops,
		"CU_POINTER_ATTRIBUTE_IS_MANAGED":       pointerIsManaged,
		"CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL":   pointerOrdinal,
		"CU_POINTER_ATTRIBUTE_RANGE_START_ADDR": pointerRangeStart,
		"CU_POINTER_ATTRIBUTE_RANGE_SIZE":       pointerRangeSize,
		"CU_MEMORYTYPE_DEVICE":                  memoryTypeDevice,
		"CU_MEM_LOCATION_TYPE_DEVICE":           locationDevice,
		"CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD":   rangeHandleDMABuf,
		"CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED": deviceSupportsDMABuf,
		"CU_DEVICE_CPU":                         int(deviceCPU),
		"CU_POINTER_ATTRIBUTE_BUFFER_ID":        pointerBufferID,
		"CU_MEMORYTYPE_HOST":                    memoryTypeHost,
		"CU_MEMHOSTREGISTER_PORTABLE":           hostPortable,
		"CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS":    ipcLazyPeerAccess,
		"CU_STREAM_NON_BLOCKING":                streamNonBlocking,
		"CU_EVENT_BLOCKING_SYNC":                eventBlockingSync,
		"CU_EVENT_DISABLE_TIMING":               eventNoTiming,
		"CU_STREAM_CAPTURE_MODE_RELAXED":        captureRelaxed,

		"CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS": deviceFlushOptions,
		"CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING":      deviceWriteOrdering,
		"CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST":              flushFromHost,
		"CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX":       flushCurrentContext,
		"CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES":           scopeAllDevices,
		"CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES":           scopeAllDevices,
		"CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER":                 scopeOwner,

		"sizeof(CUmemAllocationProp)":                  int(properties.Size()),
		"offsetof(CUmemAllocationProp, location.type)": offset("locationType"),
		"offsetof(CUmemAllocationProp, location.id)":   offset("locationID"),

		// The tests' own.
		"CU_STREAM_CAPTURE_MODE_GLOBAL":  captureGlobal,
		"CU_STREAM_DEFAULT":              streamBlocking,
		"CUDA_ERROR_INVALID_VALUE":       invalidValue,
		"CUDA_ERROR_NOT_INITIALIZED":     notInitialized,
		"CU_MEM_LOCATION_TYPE_HOST_NUMA": locationHostNUMA,
	} {
		claims = append(claims, fmt.Sprintf("%s == %d", expression, value))
	}
	return claims
}

// signatureClaims says that the header maps the function to this symbol, and
// that each parameter, and what it points to, has the size of its Go type.
func signatureClaims(t *testing.T, header []byte, field reflect.StructField) []string {
	symbol := field.Tag.Get("cuda")
	name := strings.TrimSuffix(symbol, "_v2")
	declaration := regexp.MustCompile(`CUresult CUDAAPI ` + name + `\(([^)]*)\);`).FindSubmatch(header)
	require.NotNil(t, declaration, "cuda.h does not declare %s", name)
	parameters := strings.Split(string(declaration[1]), ",")
	require.Len(t, parameters, field.Type.NumIn(), name)

	claims := []string{
		fmt.Sprintf("__builtin_strcmp(SYMBOL(%s), %q) == 0", name, symbol),
		fmt.Sprintf("sizeof(CUresult) == %d", field.Type.Out(0).Size()),
	}
	for i, parameter := range parameters {
		cType := strings.TrimSpace(parameter[:strings.LastIndexAny(parameter, " *")+1])
		goType := field.Type.In(i)
		claims = append(claims, fmt.Sprintf("sizeof(%s) == %d /* %s */", cType, goType.Size(), name))
		if cType == "void *" || cType == "const void *" {
			continue // its meaning depends on the other arguments
		}
		target, pointer := strings.CutSuffix(cType, "*")
		require.Equal(t, pointer, goType.Kind() == reflect.Pointer, "%s: %s", name, parameter)
		if pointer {
			claims = append(claims, fmt.Sprintf("sizeof(%s) == %d /* %s */", target, goType.Elem().Size(), name))
		}
	}
	return claims
}
