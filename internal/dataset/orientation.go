package dataset

import (
	"bytes"
	"encoding/binary"
	"image"
)

// orientationOf returns a JPEG file's Exif orientation, from 1 to 8. Cameras store a photo as
// the sensor saw it, and say there how to turn it. Any other file gives 1.
func orientationOf(file []byte) int {
	const app1, startOfScan = 0xe1, 0xda
	rest, isJPEG := bytes.CutPrefix(file, []byte{0xff, 0xd8})
	for isJPEG && len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, isExif := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); isExif && rest[1] == app1 {
			return tiffOrientation(tiff)
		}
		rest = rest[end:]
	}
	return 1
}

func tiffOrientation(tiff []byte) int {
	const headerBytes, entryBytes, orientationTag = 8, 12, 0x112
	if len(tiff) < headerBytes {
		return 1
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := uint64(order.Uint32(tiff[4:]))
	if directory+2 > uint64(len(tiff)) {
		return 1
	}
	entries := tiff[directory+2:]
	for i := range min(int(order.Uint16(tiff[directory:])), len(entries)/entryBytes) {
		entry := entries[i*entryBytes:]
		if value := int(order.Uint16(entry[8:])); order.Uint16(entry) == orientationTag && value >= 1 && value <= 8 {
			return value
		}
	}
	return 1
}

// upright undoes an orientation.
func upright(picture *image.RGBA, orientation int) *image.RGBA {
	if orientation == 1 {
		return picture
	}
	width, height := picture.Rect.Dx(), picture.Rect.Dy()
	turn := [...]struct{ mirrorX, mirrorY, swap bool }{
		2: {true, false, false}, 3: {true, true, false}, 4: {false, true, false},
		5: {false, false, true}, 6: {false, true, true}, 7: {true, true, true}, 8: {true, false, true},
	}[orientation]
	out := image.NewRGBA(picture.Rect)
	if turn.swap {
		out = image.NewRGBA(image.Rect(0, 0, height, width))
	}
	for i := range width * height {
		x, y := i%width, i/width
		c := picture.RGBAAt(x, y)
		if turn.mirrorX {
			x = width - 1 - x
		}
		if turn.mirrorY {
			y = height - 1 - y
		}
		if turn.swap {
			x, y = y, x
		}
		out.SetRGBA(x, y, c)
	}
	return out
}
