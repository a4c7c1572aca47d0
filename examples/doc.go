// Package examples has complete programs, one to a folder. Each starts its own
// peer processes and checks its result:
//
//	go run ./examples/futures    tagged sends and receives, select and cancellation
//	go run ./examples/channels   one receive loop over several Inboxes
//	go run ./examples/server     a goroutine per peer, calls and a graceful shutdown
//	go run ./examples/shuffle    all-to-all, alone or under mpirun or srun
//	go run ./examples/kvcache    batched gets from a passive server, and revocation
package examples
