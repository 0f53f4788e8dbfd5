package conv

import (
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
)

// Patches are the windows of images, as the rows of a matrix product: the taps in order, each with the
// channels of one group.
type Patches struct {
	*Geometry
	Vec      *vec.Kernels
	Images   []byte        // from the group's first channel on
	Size     int           // of an element, in bytes
	Channels int           // of the group
	Pixel    int           // elements between pixels
	Padding  []byte        // Channels elements that stand for zero
	Room     *gemm.Windows // scratch
}

// Gather implements gemm.Source.
func (p *Patches) Gather(dst []byte, stride, row, rows, k, depth int) {
	if depth == p.Taps()*p.Channels && p.stages() {
		p.gatherStaged(dst, stride, row, rows)
		return
	}
	for done := 0; done < rows; {
		l := p.lineAt(row+done, rows-done)
		for at := 0; at < depth; {
			at += p.gatherTaps(dst[done*stride+at*p.Size:], stride, l, k+at, depth-at)
		}
		done += l.count
	}
}

// gatherTaps writes as many elements from k on as are neighbours in the image, at most limit, for each
// window of a line. It returns how many.
func (p *Patches) gatherTaps(dst []byte, stride int, l line, k, limit int) int {
	tap, channel := k/p.Channels, k%p.Channels
	tapRow, tapX := tap/p.X.Kernel, tap%p.X.Kernel
	n := p.Channels - channel
	if p.Pixel == p.Channels && p.X.Dilation == 1 {
		n += (p.X.Kernel - 1 - tapX) * p.Channels
	}
	n = min(n, limit)
	z, y := p.Z.position(l.z, tapRow/p.Y.Kernel), p.Y.position(l.y, tapRow%p.Y.Kernel)
	inside, rowStart := p.Z.holds(z) && p.Y.holds(y), p.rowStart(l.image, z, y)
	first, end := p.X.interior(tapX, tapX+(channel+n-1)/p.Channels)
	first, end = max(first, l.x), min(end, l.x+l.count)
	for x := l.x; x < l.x+l.count; x++ {
		to := dst[(x-l.x)*stride:]
		if position := p.X.position(x, tapX); inside && x == first && first < end {
			p.copyRuns(to, stride, p.Images[((rowStart+position)*p.Pixel+channel)*p.Size:], n*p.Size, end-first)
			x = end - 1
		} else {
			p.gatherEdge(to[:n*p.Size], inside, rowStart, position, channel)
		}
	}
	return n
}

// copyRuns copies some bytes for each of count neighbouring windows.
func (p *Patches) copyRuns(dst []byte, stride int, src []byte, bytes, count int) {
	p.copyRows(dst, src, vec.Block{N: bytes, Rows: count, DstStride: stride, XStride: p.X.Stride * p.Pixel * p.Size})
}

// copyRows copies a block of bytes.
func (p *Patches) copyRows(dst, src []byte, b vec.Block) {
	switch {
	case b.N == b.DstStride && b.N == b.XStride:
		copy(dst[:b.Rows*b.N], src)
	case b.N%vec.Overrun == 0:
		p.Vec.JoinRuns(dst, src, b, 1, 0)
	case (b.N|b.DstStride|b.XStride)%4 == 0:
		p.Vec.Copy(vec.As[float32](dst), vec.As[float32](src), vec.Block{N: b.N / 4, Rows: b.Rows, DstStride: b.DstStride / 4, XStride: b.XStride / 4})
	default:
		for i := range b.Rows {
			copy(dst[i*b.DstStride:][:b.N], src[i*b.XStride:])
		}
	}
}

// gatherEdge fills dst pixel by pixel, from a channel of the one at x on.
func (p *Patches) gatherEdge(dst []byte, inside bool, rowStart, x, channel int) {
	for ; len(dst) > 0; x, channel = x+1, 0 {
		pixel := p.Padding
		if inside && p.X.holds(x) {
			pixel = p.Images[(rowStart+x)*p.Pixel*p.Size:]
		}
		dst = dst[copy(dst, pixel[channel*p.Size:p.Channels*p.Size]):]
	}
}
