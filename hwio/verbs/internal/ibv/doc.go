// Package ibv binds the part of libibverbs that tagwire uses. It loads the
// library at run time, so it builds without a C compiler or headers.
//
// Names follow infiniband/verbs.h, and so do the rules: an object is closed
// after everything that was made from it. The package is empty except on Linux
// for amd64 and arm64.
package ibv
