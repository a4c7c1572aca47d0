package main

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapLines maps file for the rest of the process's life.
func mapLines(file *os.File) (*lines, error) {
	const size = unsafe.Sizeof(lines{})
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return (*lines)(unsafe.Pointer(&memory[0])), nil
}
