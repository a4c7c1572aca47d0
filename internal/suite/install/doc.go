// Package install tests that a module outside the checkout can get and build the
// library. It compiles everything afresh, so it runs only if TWTEST_INSTALL=1.
//
// It uses no network: dependencies come from the module cache, which
// "go mod download" fills.
package install
