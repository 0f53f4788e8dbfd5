package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const everything = `%"a b" = input f32[rows<=4,32]
%image = input u8[1,2,?,"7"]{scale=0.5 zero=3}
%any = input bool[*]
%w = const f32[3,32]@q8
%y = linear %"a b", %w {act.fn=clip act.alpha=-Inf act.beta=0.1} : f32[rows<=4,3]  # fc "the \"first\""
%l, %r = split %y {axis=-1 sizes=[1,2]} : f32[rows<=4,1], f32[rows<=4,2]
%s = slice %r, i64[1](0), i64[1](9223372036854775807), _, i64[1](2) : f32[?,2]
%c = cast %image {to=f16} : f16[1,2,?,"7"]
%z = if %any, %l : f32[rows<=4,1]
(
  %v = input f32[rows<=4,1]
  output %v
)
(
  %v = input f32[rows<=4,1]
  %n = neg %v : f32[rows<=4,1]
  output %n
)
output %z
output %s as "other name"
`

func TestPrintingUndoesParsing(t *testing.T) {
	g, err := Parse(everything)
	require.NoError(t, err)
	assert.Equal(t, everything, Print(g))
}

func TestErrorsGiveTheLine(t *testing.T) {
	for line, want := range map[string]string{
		"%y = frobnicate %x":         `unknown op "frobnicate"`,
		"%y = relu %q":               "%q is used before it is defined",
		"%x = relu %x":               "%x is defined twice",
		"%y = softmax %x {axes=1}":   `no attribute "axes"`,
		"%y = softmax %x {axis=3}":   "axis 3 is outside",
		"%y = relu %x : f32[3]":      "the result is f32[2], not f32[3]",
		"%y = add %x, f32[2](1)":     "1 numbers do not make",
		"%y = if bool[](1), %x":      "a subgraph must follow",
		"%y = input f32[2] and more": "where the line should end",
	} {
		_, err := Parse("%x = input f32[2]\n" + line)
		assert.ErrorContains(t, err, "line 2: ")
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Add("%x = input f32[1,2,4,4]\n%w = const i8[2,2,3,3]{axis=0}\n%y = conv %x, %w {strides=[2,2] same=upper}\n%p = max_pool %y {kernel=[2,2]}\noutput %p")
	f.Add("%x = input f32[2,3]\n%y = reshape %x, i64[2](0,-1)\n%r = reduce %y, i64[1](1) {fn=sum}\n%p = pad %r, i64[2](1,1) {mode=edge}\noutput %p")
	f.Fuzz(func(t *testing.T, source string) {
		if g, err := Parse(source); err == nil {
			_, err := Parse(Print(g))
			require.NoError(t, err, Print(g))
		}
	})
}
