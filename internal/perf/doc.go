// Package perf measures tagwire between two processes, through its public API.
//
// A [Client] drives each measurement and a [Server] answers it:
//
//  1. The client dials the server and sends a [Spec], which the server checks.
//  2. Both make a fresh worker with the Spec's options. The server's borrows the
//     listening address while the client dials it, so one open port is enough.
//  3. The [Test] runs to warm up, and then against a [Meter] for each turn.
//  4. The server reports its allocations and memory, or why it failed.
//
// A new kind of measurement is a file with its two halves, and a row in [Tests].
package perf
