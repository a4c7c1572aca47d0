//go:build linux && (amd64 || arm64) && !tagwire_portable

package ibv

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	getDeviceList  = declare("ibv_get_device_list")
	freeDeviceList = declare("ibv_free_device_list")
	openDevice     = declare("ibv_open_device")
	closeDevice    = declare("ibv_close_device")
	queryDevice    = declare("ibv_query_device")
	queryPort      = declare("ibv_query_port")
	queryGIDTable  = declare("_ibv_query_gid_table")
	getAsyncEvent  = declare("ibv_get_async_event")
	ackAsyncEvent  = declare("ibv_ack_async_event")
)

// Devices names the InfiniBand and RoCE devices of this host. It leaves out
// iWARP ones, which connect only through a connection manager.
func Devices() (names []string, err error) {
	err = eachDevice(func(name string, _ uintptr) { names = append(names, name) })
	return names, err
}

func eachDevice(visit func(name string, device uintptr)) error {
	if err := load(); err != nil {
		return err
	}
	var count int32
	list, err := getDeviceList.create(uintptr(unsafe.Pointer(&count)))
	if errors.Is(err, syscall.ENOSYS) {
		return errors.New("no RDMA device: the kernel has no verbs support loaded")
	} else if err != nil {
		return err
	}
	defer freeDeviceList.call(list)
	for _, device := range unsafe.Slice(at[uintptr](list), count) {
		if head := at[deviceHead](device); head.transport == transportIB {
			visit(unix.ByteSliceToString(head.name[:]), device)
		}
	}
	return nil
}

// Context is an open device.
type Context struct {
	handle uintptr
	Attr   DeviceAttr
}

// Open opens the device of that name.
func Open(name string) (*Context, error) {
	c := new(Context)
	openErr := fmt.Errorf("no RDMA device %q", name)
	err := eachDevice(func(candidate string, device uintptr) {
		if candidate == name {
			c.handle, openErr = openDevice.create(device)
		}
	})
	if err != nil {
		return nil, err
	} else if openErr != nil {
		return nil, openErr
	}
	if err := queryDevice.check(c.handle, uintptr(unsafe.Pointer(&c.Attr))); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close closes the device.
func (c *Context) Close() error { return closeDevice.check(c.handle) }

// Port describes a port, counting from 1.
func (c *Context) Port(number uint8) (attr PortAttr, err error) {
	err = queryPort.check(c.handle, uintptr(number), uintptr(unsafe.Pointer(&attr)))
	return attr, err
}

// GIDs lists the addresses that the device's ports have now.
func (c *Context) GIDs() ([]GIDEntry, error) {
	capacity := 1
	for i := range c.Attr.Ports {
		attr, err := c.Port(i + 1)
		if err != nil {
			return nil, err
		}
		capacity += int(attr.GIDs)
	}
	table := make([]GIDEntry, capacity)
	n := int(queryGIDTable.call(c.handle, uintptr(unsafe.Pointer(&table[0])), uintptr(capacity), 0, unsafe.Sizeof(table[0])))
	if n < 0 {
		return nil, queryGIDTable.failure(int32(n))
	}
	return table[:n], nil
}

// EventFD is the descriptor that is readable while Events has some to take.
func (c *Context) EventFD() int { return int(at[contextHead](c.handle).asyncFD) }

// Events takes the device's pending events. It returns the numbers of the broken
// queue pairs that have finished with their shared receive queue, and an error if
// something shared has broken for good. EventFD must be non-blocking.
func (c *Context) Events() (finished []uint32, fatal error) {
	event := new(asyncEvent)
	for getAsyncEvent.check(c.handle, uintptr(unsafe.Pointer(event))) == nil {
		switch event.kind {
		case eventLastReceive:
			// Destroying the queue pair waits for the acknowledgement below.
			finished = append(finished, at[qpHead](event.qp).number)
		case eventDeviceFatal:
			fatal = errors.New("the device failed")
		case eventCQError:
			fatal = errors.New("the completion queue failed")
		case eventSRQError:
			fatal = errors.New("the shared receive queue failed")
		}
		ackAsyncEvent.call(uintptr(unsafe.Pointer(event)))
	}
	return finished, fatal
}
