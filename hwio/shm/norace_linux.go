//go:build !race && !tagwire_portable

package shm

func tellRaceDetector() {}
