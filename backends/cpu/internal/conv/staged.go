package conv

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
)

// stages reports whether pixels are so narrow that finding a run costs more than copying it.
func (p *Patches) stages() bool {
	const narrow = 128 // bytes
	return p.Channels*p.Size <= narrow && p.Z == unitAxis && p.X.Dilation == 1 && p.X.Stride <= p.X.Kernel
}

// Locate implements gemm.Source.
func (p *Patches) Locate(row, rows int) *gemm.Windows {
	if !p.stages() || p.Taps()*p.Channels == 0 {
		return nil
	}
	s, step := p.Room, p.X.Stride*p.Channels*p.Size
	s.Starts = s.Starts[:0]
	p.stage(row, rows, func(start, count int) {
		for i := range count {
			s.Starts = append(s.Starts, start+i*step)
		}
	})
	return s
}

func (p *Patches) gatherStaged(dst []byte, stride, row, rows int) {
	pixel := p.Channels * p.Size
	p.stage(row, rows, func(start, count int) {
		b := vec.Block{N: p.X.Kernel * pixel, Rows: count, DstStride: stride, XStride: p.X.Stride * pixel}
		p.Vec.JoinRuns(dst, p.Room.Data[start:], b, p.Room.Runs, p.Room.RunStride)
		dst = dst[count*stride:]
	})
}

// stage copies to Room the pixels that some windows read, with their padding and no other group's channels. There each
// row of a window's taps is one run, at the edges too. It shows visit where each line of windows starts.
func (p *Patches) stage(row, rows int, visit func(start, count int)) {
	s, pixel, used := p.Room, p.Channels*p.Size, 0
	width := func(windows int) int { return (windows-1)*p.X.Stride + p.X.Kernel }
	s.Runs, s.RunStride = p.Y.Kernel, width(min(rows, p.X.Out))*pixel
	for done := 0; done < rows; {
		l, lines := p.lineAt(row+done, rows-done), 1
		if l.count == p.X.Out && p.Y.Dilation == 1 && p.Y.Stride <= p.Y.Kernel {
			lines = min((rows-done)/l.count, p.Y.Out-l.y)
		}
		height := (lines-1)*p.Y.Stride + p.Y.Kernel
		size := height*s.RunStride + vec.Overrun
		s.Data = slices.Grow(s.Data[:used], size)[:used+size]
		for i := range height {
			p.stageRow(s.Data[used+i*s.RunStride:][:width(l.count)*pixel], l.image, p.Y.position(l.y, i), p.X.position(l.x, 0), width(l.count))
		}
		for i := range lines {
			visit(used+i*p.Y.Stride*s.RunStride, l.count)
		}
		done, used = done+lines*l.count, used+height*s.RunStride
	}
}

// stageRow fills dst with some pixels of a row of the padded image, from x on.
func (p *Patches) stageRow(dst []byte, image, y, x, width int) {
	pixel, first, end := p.Channels*p.Size, 0, 0
	if p.Y.holds(y) {
		first, end = within(x, 1, width, 0, p.X.In)
	}
	if first < end {
		p.copyRows(dst[first*pixel:], p.Images[(p.rowStart(image, 0, y)+x+first)*p.Pixel*p.Size:],
			vec.Block{N: pixel, Rows: end - first, DstStride: pixel, XStride: p.Pixel * p.Size})
	}
	vec.Repeat(dst[:first*pixel], p.Padding[:pixel])
	vec.Repeat(dst[end*pixel:], p.Padding[:pixel])
}
