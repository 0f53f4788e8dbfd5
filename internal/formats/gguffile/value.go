package gguffile

import (
	"encoding/binary"
	"fmt"
	"math"
)

// valueType is the type of a metadata value, numbered as in the file.
type valueType uint32

const (
	typeUint8 valueType = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

var numberBytes = map[valueType]uint64{
	typeUint8: 1, typeInt8: 1, typeBool: 1, typeUint16: 2, typeInt16: 2, typeUint32: 4, typeInt32: 4,
	typeFloat32: 4, typeUint64: 8, typeInt64: 8, typeFloat64: 8,
}

const maxArrayLength = 1 << 23

// A Value is a list of items, still encoded. A scalar has one.
type Value struct {
	items   valueType
	IsArray bool
	count   int
	Data    []byte
}

func parseValue(c *cursor, key string) Value {
	v := Value{items: valueType(c.number(4)), count: 1}
	if v.IsArray = v.items == typeArray; v.IsArray {
		v.items = valueType(c.number(4))
		v.count = c.count("the length of "+key, 8, maxArrayLength)
	}
	start := c.rest
	switch size, isNumber := numberBytes[v.items]; {
	case isNumber:
		c.take(size * uint64(v.count))
	case v.items == typeString:
		for i := 0; i < v.count && c.err == nil; i++ {
			c.take(c.number(8))
		}
	default:
		c.fail(fmt.Errorf("the key %s has type %d, which is no number, string or flat array", key, v.items))
	}
	v.Data = start[:len(start)-len(c.rest)]
	return v
}

// Number returns a value of one number.
func Number(x float64) Value {
	return Value{items: typeFloat64, count: 1, Data: binary.LittleEndian.AppendUint64(nil, math.Float64bits(x))}
}

// Numbers returns the items, unless they are text.
func (v Value) Numbers() ([]float64, bool) {
	size, ok := numberBytes[v.items]
	if !ok {
		return nil, false
	}
	c, numbers := &cursor{rest: v.Data}, make([]float64, v.count)
	for i := range numbers {
		switch bits, spare := c.number(size), 64-8*size; v.items {
		case typeFloat32:
			numbers[i] = float64(math.Float32frombits(uint32(bits)))
		case typeFloat64:
			numbers[i] = math.Float64frombits(bits)
		case typeInt8, typeInt16, typeInt32, typeInt64:
			numbers[i] = float64(int64(bits<<spare) >> spare)
		default:
			numbers[i] = float64(bits)
		}
	}
	return numbers, true
}

// Texts returns the items, unless they are numbers.
func (v Value) Texts() ([]string, bool) {
	if v.items != typeString {
		return nil, false
	}
	// One copy serves all the strings.
	all, c, texts := string(v.Data), &cursor{rest: v.Data}, make([]string, v.count)
	for i := range texts {
		length := len(c.take(c.number(8)))
		end := len(all) - len(c.rest)
		texts[i] = all[end-length : end]
	}
	return texts, true
}
