package rpc

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tagwire/tagwire/endpoint/internal/matchtest"
)

func TestAnEpochIsReadAgainOnlyOnceItIsOld(t *testing.T) {
	ref := matchtest.New(t).Ref
	now, long := ref.Now(), time.Unix(1, 0)
	e := epoch{actors: now, program: long}
	require.Equal(t, long.Add(time.Hour), e.timeAt(now+time.Hour, now+maxEpochAge, ref))

	before := time.Now()
	got := e.timeAt(now+time.Hour, now+maxEpochAge+1, ref)
	require.WithinRange(t, got, before.Add(time.Hour), time.Now().Add(time.Hour))
}
