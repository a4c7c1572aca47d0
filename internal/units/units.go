// Package units parses and prints sizes and durations as people write them: in
// any letter case, with or without spaces.
package units

import (
	"math/big"
	"regexp"
	"strings"
)

// maxText bounds what is parsed, so that the arithmetic stays small.
const maxText = 64

var termPattern = regexp.MustCompile(`^(\d+(?:_\d+)*(?:\.\d*)?|\.\d+)\s*(\pL*)\s*`)

// term is a number and its unit, which may be empty.
type term struct {
	number *big.Rat
	unit   string
}

// terms splits text such as "1h 30 min". It returns nil for anything else.
func terms(text string) []term {
	if len(text) > maxText {
		return nil
	}
	var all []term
	for rest := strings.ToLower(strings.TrimSpace(text)); rest != ""; {
		match := termPattern.FindStringSubmatch(rest)
		if match == nil {
			return nil
		}
		number, ok := new(big.Rat).SetString(strings.ReplaceAll(match[1], "_", ""))
		if !ok {
			return nil
		}
		all = append(all, term{number, match[2]})
		rest = rest[len(match[0]):]
	}
	return all
}

// times multiplies the number by scale, rounding down.
func (t term) times(scale int64) *big.Int {
	product := new(big.Int).Mul(t.number.Num(), big.NewInt(scale))
	return product.Quo(product, t.number.Denom())
}
