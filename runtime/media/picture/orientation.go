package picture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"image"
	"regexp"
)

const exifPrefix = "Exif\x00\x00"

// orientationOf returns a file's orientation, from 1 to 8. Cameras store a photo as the sensor
// saw it, and say in its Exif block, or else in its XMP packet, how to turn it.
func orientationOf(f *format, file []byte) int {
	if f.exif == nil {
		return 1
	}
	return cmp.Or(tiffOrientation(bytes.TrimPrefix(f.exif(file), []byte(exifPrefix))), xmpOrientation(file), 1)
}

func jpegExif(file []byte) []byte {
	const app1, startOfScan = 0xe1, 0xda
	for rest := file[min(2, len(file)):]; len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan; {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		switch {
		case rest[1] == 0xff: // a fill byte
			end = 1
		case end < 4 || end > len(rest):
			return nil
		case rest[1] == app1 && bytes.HasPrefix(rest[4:end], []byte(exifPrefix)):
			return rest[4:end]
		}
		rest = rest[end:]
	}
	return nil
}

// pngExif walks chunks of a length, a name, data and a checksum.
func pngExif(file []byte) []byte {
	for rest := file[min(8, len(file)):]; len(rest) >= 12; {
		size := int64(binary.BigEndian.Uint32(rest))
		if size > int64(len(rest)-12) {
			break
		}
		if string(rest[4:8]) == "eXIf" {
			return rest[8:][:size]
		}
		rest = rest[12+size:]
	}
	return nil
}

// webpExif walks chunks of a name, a length and data that is padded to an even length.
func webpExif(file []byte) []byte {
	for rest := file[min(12, len(file)):]; len(rest) >= 8; {
		size := int64(binary.LittleEndian.Uint32(rest[4:]))
		if size > int64(len(rest)-8) {
			break
		}
		if string(rest[:4]) == "EXIF" {
			return rest[8:][:size]
		}
		rest = rest[min(8+size+size%2, int64(len(rest))):]
	}
	return nil
}

// tiffOrientation reads a TIFF file or an Exif block, which has that form. It returns 0 if
// there is no orientation.
func tiffOrientation(tiff []byte) int {
	const headerBytes, entryBytes, orientationTag, long = 8, 12, 0x112, 4
	if len(tiff) < headerBytes {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := uint64(order.Uint32(tiff[4:]))
	if directory+2 > uint64(len(tiff)) {
		return 0
	}
	entries := tiff[directory+2:]
	for i := range min(int(order.Uint16(tiff[directory:])), len(entries)/entryBytes) {
		entry := entries[i*entryBytes:]
		value := uint32(order.Uint16(entry[8:]))
		if order.Uint16(entry[2:]) == long {
			value = order.Uint32(entry[8:])
		}
		if order.Uint16(entry) == orientationTag && value >= 1 && value <= 8 {
			return int(value)
		}
	}
	return 0
}

var xmpTag = regexp.MustCompile(`tiff:Orientation(?:=["']|>)([1-8])`)

func xmpOrientation(file []byte) int {
	if match := xmpTag.FindSubmatch(file); match != nil {
		return int(match[1][0] - '0')
	}
	return 0
}

var turns = [...]struct{ mirrorX, mirrorY, swap bool }{
	2: {true, false, false}, 3: {true, true, false}, 4: {false, true, false},
	5: {false, false, true}, 6: {false, true, true}, 7: {true, true, true}, 8: {true, false, true},
}

// upright undoes an orientation.
func upright(picture *image.RGBA, orientation int) *image.RGBA {
	if orientation == 1 {
		return picture
	}
	width, height, turn := picture.Rect.Dx(), picture.Rect.Dy(), turns[orientation]
	out := image.NewRGBA(picture.Rect)
	if turn.swap {
		out = image.NewRGBA(image.Rect(0, 0, height, width))
	}
	// A strip's columns become few rows, which stay in the cache.
	const strip = 32
	for left := 0; left < width; left += strip {
		for y := range height {
			for x := left; x < min(left+strip, width); x++ {
				to := image.Pt(x, y)
				if turn.mirrorX {
					to.X = width - 1 - x
				}
				if turn.mirrorY {
					to.Y = height - 1 - y
				}
				if turn.swap {
					to.X, to.Y = to.Y, to.X
				}
				*(*[4]uint8)(out.Pix[out.PixOffset(to.X, to.Y):]) = [4]uint8(picture.Pix[picture.PixOffset(x, y):])
			}
		}
	}
	return out
}
