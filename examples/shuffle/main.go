// Shuffle is an all-to-all exchange of partitions whose sizes no receiver knows.
//
// Each process has some keys, and sends each to the process that owns it. Run
// alone, it starts its own peers. Under a launcher it takes its rank and size from
// the environment, and -root says where rank 0 listens:
//
//	shuffle -n 4
//	mpirun -n 4 shuffle -root node0:7000
//	srun -n 4 shuffle -root node0:7000
//	RANK=1 WORLD_SIZE=4 shuffle -root node0:7000
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/examples/internal/peers"
)

func main() { peers.Main(launch, launched) }

// The tags.
const (
	tagHello = iota
	tagDirectory
	tagPartition
)

// shuffle runs one rank. Its mesh has an endpoint for every other rank.
func shuffle(ctx context.Context, w *tagwire.Worker, rank int, mesh []*tagwire.Endpoint) error {
	// Start every send before any receive. A large one waits for its receive, so
	// blocking sends would leave all the ranks waiting for each other.
	mine := partitions(rank, len(mesh))
	ranks := map[*tagwire.Endpoint]int{}
	transports := map[string]int{}
	var sends []tagwire.Future[tagwire.Info]
	for to, ep := range mesh {
		if to != rank {
			sends = append(sends, ep.SendAsync(ctx, tagPartition, mine[to]))
			ranks[ep] = to
			transports[ep.Lanes()[0].Transport]++
		}
	}

	// Take the partitions as they come, each in a buffer of its own size. A rank
	// that dies shows as an end, so it cannot leave this loop waiting.
	keys := len(mine[rank]) / keySize
	in := w.Inbox(ctx, tagwire.Exact(tagPartition), tagwire.ReportEnds())
	defer in.Close()
	for len(ranks) > 0 {
		m, open := <-in.C
		from, owed := ranks[m.From]
		switch {
		case !open:
			return in.Err()
		case !owed:
			continue // the end of a rank that has finished
		case m.Err != nil:
			return fmt.Errorf("no partition from rank %d: %w", from, m.Err)
		case !bytes.Equal(m.Data, partitions(from, len(mesh))[rank]):
			return fmt.Errorf("the partition from rank %d is wrong", from)
		}
		keys += len(m.Data) / keySize
		m.Release()
		delete(ranks, m.From)
	}
	if err := tagwire.WaitAll(sends...); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d has its %d keys; peers by transport: %v\n", rank, len(mesh), keys, transports)
	return w.Close()
}

const keySize = 8

// partitions returns a rank's keys, by owner. Ranks have very different numbers
// of them, and anyone can work out anyone's, to check what arrives.
func partitions(rank, size int) [][]byte {
	random := rand.New(rand.NewPCG(uint64(rank), 0))
	parts := make([][]byte, size)
	for range 100 << (rank % 4 * 4) {
		key := random.Uint64()
		owner := key % uint64(size)
		parts[owner] = binary.LittleEndian.AppendUint64(parts[owner], key)
	}
	return parts
}
