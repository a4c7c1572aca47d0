package memh

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/mem"
)

// Key lets any peer that has it reach a region, or a part of one. It is a
// secret, which its marshalled forms carry and its printed forms leave out.
// Keys are comparable. The zero Key grants nothing.
type Key mem.Key

// Len returns the number of bytes that k reaches, from offset 0.
func (k Key) Len() int { return mem.Key(k).Len() }

// Access returns what k lets a peer do.
func (k Key) Access() hwio.Access { return mem.Key(k).Access() }

// String describes k without its secret.
func (k Key) String() string { return mem.Key(k).String() }

// GoString keeps the secret out of %#v.
func (k Key) GoString() string { return k.String() }

// LogValue keeps the secret out of logs.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.String()) }

// A marshalled key, with its length in little-endian order:
//
//	0:version(1) 1:access(1) 2:mappable(1) 3:length(8) 11:id(16)
const (
	keyVersion = 1
	keySize    = 27
)

var keyText = base64.RawURLEncoding

// MarshalBinary encodes k, secret included.
func (k Key) MarshalBinary() ([]byte, error) {
	id := mem.Key(k).ID()
	data := append(make([]byte, 0, keySize), keyVersion, byte(k.Access()), 0)
	if mem.Key(k).Mappable() {
		data[2] = 1
	}
	data = binary.LittleEndian.AppendUint64(data, uint64(k.Len()))
	return append(data, id[:]...), nil
}

// UnmarshalBinary decodes what MarshalBinary wrote. On an error, k is unchanged.
func (k *Key) UnmarshalBinary(data []byte) error {
	if len(data) > 0 && data[0] != keyVersion {
		return fmt.Errorf("tagwire: key has version %d, want %d: %w", data[0], keyVersion, hwio.ErrUnsupported)
	}
	if len(data) != keySize {
		return fmt.Errorf("tagwire: key is %d bytes long, want %d", len(data), keySize)
	}
	access, length := hwio.Access(data[1]), binary.LittleEndian.Uint64(data[3:])
	if access > hwio.ReadWrite || data[2] > 1 || length > math.MaxInt {
		return errors.New("tagwire: key is corrupt")
	}
	*k = Key(mem.MakeKey(mem.KeyID(data[11:]), int(length), access, data[2] == 1))
	return nil
}

// MarshalText encodes k, secret included, in characters that are safe in a URL.
func (k Key) MarshalText() ([]byte, error) {
	data, err := k.MarshalBinary()
	return keyText.AppendEncode(nil, data), err
}

// UnmarshalText decodes what MarshalText wrote. On an error, k is unchanged.
func (k *Key) UnmarshalText(text []byte) error {
	data, err := keyText.AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("tagwire: key is not base64url text: %w", err)
	}
	return k.UnmarshalBinary(data)
}
