package rma

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tagwire/tagwire/hwio"
)

func TestARefusedKeyIsAskedForEverMoreSeldom(t *testing.T) {
	r := newRig(t)
	key, other := r.region(8, hwio.ReadWrite).Key(), r.region(8, hwio.ReadWrite).Key()
	var refused refusals
	var asked []time.Duration
	for now := time.Duration(0); now < 5*time.Minute; now += 100 * time.Millisecond {
		if !refused.stands(key, now) {
			asked = append(asked, now)
			refused.add(key, now)
		}
	}
	assert.Equal(t, []time.Duration{0, 100 * time.Millisecond, 300 * time.Millisecond, 700 * time.Millisecond}, asked[:4])
	assert.Equal(t, time.Minute, asked[len(asked)-1]-asked[len(asked)-2])
	assert.False(t, refused.stands(other, 0))
}
