// Package tinynet embeds the demo's ONNX network, which finds the discs in a picture of
// discs and squares. train.py made it.
package tinynet

import (
	_ "embed"
	"math"

	"github.com/seam/seam/ir"
)

// ONNX is the network. It takes picture f32[1,1,128,128], and gives heat f32[1,1,64,64] and
// centres i64[discs,2], as rows and columns.
//
//go:embed tiny.onnx
var ONNX []byte

const side = 128

// Figure is a disc or a square in a picture.
type Figure struct {
	Row, Column, Radius int
}

// The figures in Picture, from the top down.
var (
	Discs   = []Figure{{20, 30, 6}, {64, 96, 7}, {104, 48, 5}}
	Squares = []Figure{{26, 84, 6}, {70, 24, 5}}
)

// Picture draws the figures as the network's input.
func Picture() *ir.Tensor {
	picture := ir.NewTensor(ir.F32, 1, 1, side, side)
	pixels := ir.View[float32](picture)
	draw := func(figures []Figure, distance func(down, across float64) float64) {
		for _, f := range figures {
			for i := range pixels {
				if distance(math.Abs(float64(i/side-f.Row)), math.Abs(float64(i%side-f.Column))) <= float64(f.Radius) {
					pixels[i] = 1
				}
			}
		}
	}
	draw(Discs, math.Hypot)
	draw(Squares, math.Max)
	return picture
}
