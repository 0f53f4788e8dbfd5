// Package arith counts in whole units. Its sizes are not negative, and far from overflow.
package arith

// CeilDiv returns how many units cover n.
func CeilDiv(n, unit int) int { return (n + unit - 1) / unit }

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return CeilDiv(n, unit) * unit }
