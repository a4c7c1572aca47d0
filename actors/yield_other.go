//go:build !linux

package actors

import "runtime"

// yieldThread does what it can, since no portable call yields a thread.
func yieldThread() { runtime.Gosched() }

func yieldThreadAndProcessor() { runtime.Gosched() }

func napThread() { runtime.Gosched() }
