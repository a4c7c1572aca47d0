package proto

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseScheme(t *testing.T) {
	for s := Auto; s <= Fragments; s++ {
		parsed, err := ParseScheme(strings.ToUpper(s.String()))
		require.NoError(t, err)
		assert.Equal(t, s, parsed)
	}
	_, err := ParseScheme("push")
	assert.EqualError(t, err, `unknown scheme "push": want one of auto, eager, get, put, staged, pipeline, fragments`)
	assert.Equal(t, "scheme(99)", Scheme(99).String())
}
