package failover

import (
	"encoding/binary"
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire"
)

// remoteMemory counts with fetch-adds, and gets back what it puts.
func (tr *traffic) remoteMemory(from, to *end) {
	counter, err := to.worker.Register(make([]byte, 64), tagwire.ReadWrite)
	require.NoError(tr.t, err)
	word := from.Atomic64(counter.Key(), 0)
	tr.repeat("fetch-add", func(n uint64) error {
		old, err := word.FetchAdd(tr.ctx, 1)
		return errors.Join(err, equal("the counter", n, old))
	}, func(n uint64) error {
		var final [8]byte
		err := from.Get(tr.ctx, counter.Key(), 0, final[:])
		return errors.Join(err, equal("the final count", n, binary.NativeEndian.Uint64(final[:])))
	})

	region, err := to.worker.Alloc(largest, tagwire.ReadWrite)
	require.NoError(tr.t, err)
	buf := make([]byte, largest)
	tr.repeat("put and get", func(n uint64) error {
		want := sample(n)
		offset := (largest - len(want)) / 2
		if err := from.Put(tr.ctx, region.Key(), offset, want); err != nil {
			return err
		}
		err := from.Get(tr.ctx, region.Key(), offset, buf[:len(want)])
		return errors.Join(err, same(want, buf[:len(want)]))
	}, func(uint64) error { return nil })
}
