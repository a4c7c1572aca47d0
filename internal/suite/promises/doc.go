// Package promises tests the promises of docs/promises.md under faults, overload
// and hostile input, with real processes where a fault needs one. A test is named
// for the promise that it holds the library to.
package promises
