package schema

import (
	"fmt"
	"math/big"
	"strings"
)

const (
	// maxDigits keeps every integer exact in a float64, and stops a run of digits.
	maxDigits = 15
	// maxDecimals is the most decimals in a number that has a bound.
	maxDecimals = 6
	maxScaled   = int64(1e15) - 1
)

func digits(least, most int) *rule { return repeat(byteRange('0', '9'), least, most) }

var anyInteger, anyReal = shared(anyNumber(false)), shared(anyNumber(true))

// A bound is a minimum or a maximum.
type bound struct {
	limit            *big.Rat
	lower, exclusive bool
}

func (b bound) allows(n *big.Rat) bool {
	order := n.Cmp(b.limit)
	return (order == 0 && !b.exclusive) || (order != 0 && (order > 0) == b.lower)
}

// opposes reports whether no number keeps both bounds.
func (b bound) opposes(other bound) bool {
	return b.lower != other.lower && (!b.allows(other.limit) || !other.allows(b.limit))
}

// number matches the numbers within bounds; integers if decimals is 0.
func (c *compiler) number(bounds []bound, decimals int) *rule {
	switch {
	case len(bounds) > 0:
	case decimals > 0:
		return anyReal
	default:
		return anyInteger
	}
	r := choice()
	for d := 0; d <= decimals && c.spend(ruleWork*len(bounds)); d++ {
		low, high := -maxScaled, maxScaled
		for _, b := range bounds {
			if b.lower {
				low = max(low, -b.scaled(d))
			} else {
				high = min(high, b.scaled(d))
			}
		}
		r.parts = append(r.parts, c.cached(fmt.Sprint("n", low, high, d), func() []*rule {
			signs := choice(fixedPoint(max(low, 0), high, d), sequence(literal("-"), fixedPoint(max(-high, 1), -low, d)))
			c.spend(ruleWork * signs.size())
			return signs.parts
		}))
	}
	return r
}

func anyNumber(fractional bool) *rule {
	whole := sequence(optional(literal("-")), choice(literal("0"), sequence(byteRange('1', '9'), digits(0, maxDigits-1))))
	if !fractional {
		return whole
	}
	exponent := sequence(oneOf("eE"), optional(oneOf("+-")), digits(1, 2))
	return sequence(whole, optional(sequence(literal("."), digits(1, maxDigits))), optional(exponent))
}

// scaled returns the largest count of 10^-decimals that a maximum allows. For a minimum it returns
// the same of the negated number.
func (b bound) scaled(decimals int) int64 {
	limit := new(big.Rat).Set(b.limit)
	if b.lower {
		limit.Neg(limit)
	}
	limit.Mul(limit, big.NewRat(powerOfTen(decimals), 1))
	floor := new(big.Int).Div(limit.Num(), limit.Denom())
	if limit.IsInt() && b.exclusive {
		floor.Sub(floor, big.NewInt(1))
	}
	if floor.CmpAbs(big.NewInt(maxScaled)) > 0 {
		return min(maxScaled, int64(floor.Sign())*(maxScaled+1))
	}
	return floor.Int64()
}

func powerOfTen(n int) int64 {
	power := int64(1)
	for range n {
		power *= 10
	}
	return power
}

// fixedPoint matches the counts of 10^-decimals from low to high, written with that many decimals.
func fixedPoint(low, high int64, decimals int) *rule {
	r := choice()
	for width := decimals + 1; low <= high; width++ {
		if last := min(high, powerOfTen(width)-1); low <= last {
			r.parts = append(r.parts, between(fmt.Sprintf("%0*d", width, low), fmt.Sprintf("%0*d", width, last), decimals))
			low = last + 1
		}
	}
	return r
}

// between matches the digit strings from low to high, which are equally long.
func between(low, high string, decimals int) *rule {
	if low == "" {
		return sequence()
	}
	zeros, nines := strings.Repeat("0", len(low)-1), strings.Repeat("9", len(low)-1)
	if low == "0"+zeros && high == "9"+nines && len(low) > 1 {
		return anyDigits(len(low), decimals)
	}
	lead := func(from, to byte, restLow, restHigh string) *rule {
		return sequence(byteRange(from, to), between(restLow, restHigh, decimals))
	}
	var r *rule
	if low[0] == high[0] || (low[1:] == zeros && high[1:] == nines) {
		r = lead(low[0], high[0], low[1:], high[1:])
	} else {
		r = choice(lead(low[0], low[0], low[1:], nines), lead(high[0], high[0], zeros, high[1:]))
		if low[0]+1 < high[0] {
			r.parts = append(r.parts, lead(low[0]+1, high[0]-1, zeros, nines))
		}
	}
	if len(low) == decimals {
		return sequence(literal("."), r)
	}
	return r
}

// anyDigits matches the last n digits of a number that has that many decimals.
func anyDigits(n, decimals int) *rule {
	if decimals == 0 || n < decimals {
		return digits(n, n)
	}
	return sequence(digits(n-decimals, n-decimals), literal("."), digits(decimals, decimals))
}
