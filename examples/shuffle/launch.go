package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/tagwire/tagwire"
	"github.com/tagwire/tagwire/examples/internal/peers"
)

// patience bounds the wait for a rank that never starts.
const patience = time.Minute

// launchers has the variables in which each launcher gives the rank and the size.
// The later ones may run inside the earlier, and so win.
var launchers = [][2]string{
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},         // srun
	{"PMI_RANK", "PMI_SIZE"},                         // MPICH
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, // Open MPI
	{"RANK", "WORLD_SIZE"},                           // torchrun, or a script
}

// job is one process's place among the others.
type job struct {
	rank, size int
	root       string // where rank 0 listens
}

func parseJob(rank, size, root string) (job, error) {
	r, rankErr := strconv.Atoi(rank)
	n, sizeErr := strconv.Atoi(size)
	if rankErr != nil || sizeErr != nil || r < 0 || r >= n {
		return job{}, fmt.Errorf("rank %q of %q: want whole numbers, with 0 <= rank < size", rank, size)
	}
	if root == "" {
		return job{}, errors.New("under a launcher, -root must say where rank 0 listens")
	}
	return job{r, n, root}, nil
}

// launch runs the rank that a launcher has given this process. With no launcher
// it runs rank 0, and starts the others.
func launch(ctx context.Context, start peers.Start) error {
	size := flag.String("n", "4", "the `number` of processes to start, with no launcher")
	root := flag.String("root", "", "the `address` at which rank 0 listens: host:port or unix:///path")
	flag.Parse()

	var rank string
	for _, names := range launchers {
		if r, n := os.Getenv(names[0]), os.Getenv(names[1]); r != "" && n != "" {
			rank, *size = r, n
		}
	}
	if rank != "" {
		return launched(ctx, []string{rank, *size, *root})
	}
	j, err := parseJob("0", *size, cmp.Or(*root, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	return j.run(ctx, func(root string) {
		for other := 1; other < j.size; other++ {
			start(strconv.Itoa(other), *size, root)
		}
	})
}

// launched runs the job whose rank, size and root are in args.
func launched(ctx context.Context, args []string) error {
	j, err := parseJob(args[0], args[1], args[2])
	if err != nil {
		return err
	}
	return j.run(ctx, func(string) {})
}

// run calls listening once rank 0 has its address.
func (j job) run(ctx context.Context, listening func(root string)) error {
	w, err := tagwire.NewWorker(tagwire.WithName("rank " + strconv.Itoa(j.rank)))
	if err != nil {
		return err
	}
	defer w.Close()
	setup, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m := mesh{w, j, make([]*tagwire.Endpoint, j.size)}
	if j.rank == 0 {
		err = m.lead(setup, listening)
	} else {
		err = m.join(setup)
	}
	if err != nil {
		return fmt.Errorf("connecting rank %d: %w", j.rank, err)
	}
	return shuffle(ctx, w, j.rank, m.endpoints)
}
