package stats

import "math"

// Channels holds the extremes and the first two moments of each channel of a tensor.
type Channels struct {
	Lo, Hi       []float32
	sum, squares []float64
	count        float64 // values seen in each channel
}

// NewChannels returns empty statistics of n channels.
func NewChannels(n int) *Channels {
	c := &Channels{Lo: make([]float32, n), Hi: make([]float32, n), sum: make([]float64, n), squares: make([]float64, n)}
	for i := range n {
		c.Lo[i], c.Hi[i] = math.MaxFloat32, -math.MaxFloat32
	}
	return c
}

// Add counts values that are laid out as [outer, channels, inner].
func (c *Channels) Add(values []float32, inner int) {
	for ; len(values) > 0; c.count += float64(inner) {
		for i := range c.sum {
			var sum, squares float32
			for _, x := range values[:inner] {
				sum += x
				squares += x * x
				if x < c.Lo[i] {
					c.Lo[i] = x
				}
				if x > c.Hi[i] {
					c.Hi[i] = x
				}
			}
			c.sum[i] += float64(sum)
			c.squares[i] += float64(squares)
			values = values[inner:]
		}
	}
}

// Empty reports whether nothing has been counted.
func (c *Channels) Empty() bool { return c.count == 0 }

// Mean returns a channel's mean.
func (c *Channels) Mean(i int) float64 { return c.sum[i] / max(c.count, 1) }

// Power returns the mean of a channel's squares.
func (c *Channels) Power(i int) float64 { return c.squares[i] / max(c.count, 1) }

// Peak returns a channel's largest magnitude.
func (c *Channels) Peak(i int) float64 { return float64(max(-c.Lo[i], c.Hi[i], 0)) }
