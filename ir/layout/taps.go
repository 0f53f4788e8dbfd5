package layout

import (
	"strconv"
	"strings"
)

// ByTap returns the layout that holds a convolution's filters in the panels n, of floats or integers,
// with the columns in the order in which a channels-last window is read: the kernel's taps, each with all
// its channels. The matrix itself keeps its order, of channels with all their taps. The name is like "f32x32/9".
func ByTap(n Name, taps int) Name {
	if taps == 1 {
		return n
	}
	return n + Name("/"+strconv.Itoa(taps))
}

// Taps undoes ByTap. Any other layout is its own, with one tap.
func (n Name) Taps() (panels Name, taps int) {
	base, count, _ := strings.Cut(string(n), "/")
	if count != "" && (floatLayouts[Name(base)].panelRows == PanelRows || integerLayouts[Name(base)].bits > 0) {
		if taps, err := strconv.Atoi(count); err == nil && taps > 1 && ByTap(Name(base), taps) == n {
			return Name(base), taps
		}
	}
	return n, 1
}

// OrderByTap writes a filter's channels, each with its taps, as its taps, each with its channels.
func OrderByTap[T any](dst, filter []T, taps int) {
	if taps == 1 {
		copy(dst, filter)
		return
	}
	channels := len(filter) / taps
	for c := range channels {
		for tap, v := range filter[c*taps:][:taps] {
			dst[tap*channels+c] = v
		}
	}
}
