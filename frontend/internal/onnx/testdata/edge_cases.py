"""Cases for rounding ties, integers that no float holds, hidden rows, and the newest opsets."""

import numpy as np
from case import case, f, i8, i32, positive, u8


def numbered(nodes: list[str]) -> str:
    return ";".join(f"y{i} = {node}" for i, node in enumerate(nodes))


def ramp(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners")
NEAREST = [
    f'Resize<coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}">'
    for coordinates in (*COORDINATES, "asymmetric")
    for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
]
BIG = 2**53 + 1
LOWEST = np.finfo(np.float32).min

# fmt: off
for before, after in ((20, 6), (26, 22), (14, 18), (7, 23)):
    case(f"nearest ties from {before} to {after}",
         numbered([f'{op}(x, "", "", S)' for op in NEAREST]), 21, 0, x=ramp(before), S=[after])
case("a tie in a kept aspect", 'y = Resize<keep_aspect_ratio_policy="not_larger">(x, "", "", S)',
     x=ramp(10, 45), S=[7, 45])
case("ties in a grid", numbered([
     f'GridSample<mode="nearest", align_corners={corners}, padding_mode="{padding}">(x, g)'
     for corners in (0, 1) for padding in ("zeros", "border", "reflection")]), 21, 0,
     x=ramp(1, 1, 6, 10) + 1, g=np.repeat(np.arange(-45, 46) / np.float32(30), 2)
     .astype(np.float32).reshape(1, 1, -1, 2))
case("bins of about whole pixels",
     "y = RoiAlign<output_height=1, output_width=1, spatial_scale=0.1>(x, boxes, images)",
     x=f(1, 1, 6, 6), boxes=[[10.0, 10, 30, 40], [0, 20, 50, 30]], images=[0, 0])
case("ties in a region's corners", "y = MaxRoiPool<pooled_shape=[2,2], spatial_scale=0.5>(x, b)",
     x=ramp(1, 1, 6, 6), b=[[0.0, -1, -3, 3, 5]])
case("ties in rounding", "y0 = Round(x); y1 = QuantizeLinear(x, S, Z); y2 = Cast<to=6>(x)", 21, 0,
     x=ramp(12) / 2 - 3, S=1.0, Z=i8(1))

case("shrink", numbered([f"Shrink<lambd={lambd}, bias={bias}>({x})" for x in "xbuw" for lambd, bias
     in ((0.5, 1.5), (-5.0, 1.0), (1.5, -0.25))]), 21, 0,
     x=[0.5, -7, 7, 0], b=i8([88, -88, 1, 0, -2]), u=u8([200, 2, 9]), w=i32([70000, -3, 1]))
case("integers under fractions", "y0 = Gemm<alpha=0.5, beta=1.5>(x, x, x);"
     "y1 = ai.onnx.ml.Binarizer<threshold=-0.5>(x)", 21, 0, x=i32([[3, -4], [0, 9]]))
case("large integers", numbered([
     *(f"{op}(x)" for op in ("Abs", "Neg", "Sign", "ArgMax", "ArgMin")),
     *(f"{op}(x, z)" for op in ("Add", "Sub", "Div", "Mod", "Max", "Min", "Equal", "Less")),
     "MatMul(x, ones)", 'Einsum<equation="i,i">(x, ones)', "CumSum(x, AXIS)", "Clip(x, LO, HI)",
     "Pad(x, PADS, LO)", "OneHot(ones, TWO, PAIR)", "Range(LO, HI, TWO)", "Range(hi, LO, DOWN)",
     'ScatterElements<reduction="add">(x, ones, ones)']) + "; y30, y31 = TopK(x, K)", 21, 0,
     x=[BIG + 2, BIG + 3, -BIG], z=[BIG + 1, 7, -BIG - 1], ones=[1, 1, 1], AXIS=0, LO=BIG,
     HI=BIG + 5, hi=BIG + 3, PADS=[1, 0], TWO=2, DOWN=-1, PAIR=[BIG, BIG + 2], K=[2])
case("reference: large reductions", numbered([
     f"Reduce{fn}(x)" for fn in ("Max", "Min", "Sum", "L1")] + ["ReduceProd(p)"]), 21, 0,
     x=[BIG + 2, BIG + 3, -BIG], p=[BIG, 3])
case("reference: large unsigned integers", numbered([
     "Abs(x)", "Sign(x)", "ReduceMax(x)", "ReduceMin(x)", "Div(x, THREE)", "ArgMax(x)",
     'ScatterElements<reduction="max">(x, I, x)']), 21, 0,
     x=np.array([2**64 - 3, 5, 2**63 + 1], np.uint64), THREE=np.array(3, np.uint64), I=[1, 2, 0])
case("roots and means of integers", numbered([
     *(f"Reduce{fn}(x, A)" for fn in ("Mean", "L2", "SumSquare")), "ReduceL2(wide)",
     "ReduceMean(huge)", "Pow(x, TWO)", "Pow(wide, HALF)", "Pow(TWO, x)"]), 21, 0,
     x=i32([[-3, -4, 0], [2, 2, 7]]), A=[1], wide=i32([60000, 80000]), TWO=i32(2), HALF=0.5,
     huge=i32([2**31 - 1, 2**31 - 3]))
case("a flat picture of bytes stays flat", 'y = Resize<mode="linear">(x, "", "", S)', 21, 0,
     x=np.full((1, 1, 1, 4), 255, np.uint8), S=[1, 1, 1, 8])
case("scales that leave the shape", 'y0 = Resize<nearest_mode="floor">(x, "", S);'
     'y1 = Resize<mode="linear">(x, "", S)', x=f(1, 1, 5, 5), S=[1.0, 1, 1.1, 1.1])
case("squares beyond half precision", numbered([
     "ReduceL2(x)", "LRN<size=1>(x)", "LpNormalization(x)", "GlobalLpPool(x)"]), 21, 2e-3,
     x=(f(1, 2, 2, 2) * 400).astype(np.float16))
case("a long condition", "y = Compress<axis=0>(x, c)", x=f(2, 3), c=[True, False, True, True])
case("reductions of no integers", numbered([
     f"Reduce{fn}(x, A)" for fn in ("Max", "Min", "Sum", "Prod")]), 21, 0,
     x=np.zeros((2, 0), np.int64), A=[1])

case("einsum broadcasts", 'y0 = Einsum<equation="ij,jk->ik">(a, b);'
     'y1 = Einsum<equation="ij,ij">(a, r); y2 = Einsum<equation="...ij,...jk">(c, d);'
     'y3 = Einsum<equation="ij,ij->ij">(a, r); y4 = Einsum<equation="ij,jk,jl->il">(a, b, r)',
     a=f(3, 1), b=f(4, 2), r=f(1, 3), c=f(2, 1, 3, 4), d=f(1, 3, 1, 2))

PADDED = np.tril(np.ones((6, 6), bool)) & (np.arange(6) >= 2)
case("rows that see nothing", "y0 = Attention(q, q, q, m); y1 = Attention<is_causal=1>(q, q, q, p);"
     "y2 = Attention(q, q, q, b); w = Where(m, ZERO, LOW); y3 = Attention(q, q, q, w);"
     'y4, "", "", y5 = Attention<qk_matmul_output_mode=3>(q, q, q, M)', 23,
     q=f(1, 2, 6, 2), m=PADDED, M=PADDED, p=np.tile(PADDED[-1], (6, 1)), ZERO=0.0, LOW=LOWEST,
     b=np.where(PADDED, f(6, 6), LOWEST))
case("stages of the scores", ";".join(f'y{2 * i}, "", "", y{2 * i + 1} = Attention<softcap=1.5,'
     f" qk_matmul_output_mode={i}>(q, q, q, b)" for i in range(4)), 23, q=f(1, 1, 3, 2), b=f(3, 3))
case("a cache with padding", numbered([f'Attention<is_causal={causal}>(q, k, k, "", "", "", n)'
     for causal in (0, 1)]), 24, q=f(3, 1, 3, 2), k=f(3, 1, 5, 2), n=[4, 2, 0])
for window in ("left_window_size=1", "right_window_size=1", "left_window_size=0, is_causal=1",
               "left_window_size=2, right_window_size=0"):
    case(f"attention with {window}", f"y0 = Attention<{window}>(q, k, k);"
         f"y1 = Attention<{window}>(k, q, q); y2, y3, y4 = Attention<{window}>(q, q, q, m, k, k);"
         f'y5 = Attention<{window}>(q, k, k, "", "", "", n)', 25,
         q=f(2, 1, 3, 2), k=f(2, 1, 6, 2), m=f(3, 9) > -0.5, n=[5, 2])

case("space to depth by columns", 'y0 = SpaceToDepth<blocksize=2, mode="CRD">(x);'
     "y1 = SwiGLU<alpha=0.5>(x, x)", 28, x=f(1, 3, 2, 4))
case("signed shifts and real remainders", 'y0 = BitShift<direction="LEFT">(a, b);'
     'y1 = BitShift<direction="RIGHT">(a, b); y2 = Mod(x, z)', 28, 0,
     a=i8([-128, -3, 77, -5, 9]), b=i8([1, 2, 1, 9, -1]), x=[-3.5, 3.5, 2], z=[2.0, -2, 3])
case("opset 29", "y0 = HammingWindow(N); y1 = HammingWindow<alpha=0.6, beta=0.3>(N);"
     "y2 = MeanVarianceNormalization<epsilon=0.5, axes=[1]>(x); y3 = Gemm<transA=1>(x, W);"
     'y4 = Gemm<transB=1>(v, W, B); y5 = GeGLU<approximate="tanh">(x, x)', 29,
     N=5, x=f(2, 3, 4), W=f(3, 2), v=f(2), B=f(3))
case("reference: a quotient in half precision", "y = QuantizeLinear<precision=10>(x, S, Z)", 23, 0,
     x=[100.52, 7.501, 33.49], S=1.0, Z=u8(0))
case("mean and variance at 8", numbered([f"MeanVarianceNormalization<{flag}>(x)"
     for flag in ("across_channels=1", "normalize_variance=0")]), 8, x=f(2, 2, 2, 3))
case("a rotary scale", "y = ms.RotaryEmbedding<scale=0.5>(x, first, COS, SIN)",
     x=f(1, 2, 8), first=[1], COS=f(4, 2), SIN=f(4, 2))
case("attributes that change nothing here", 'y0 = MaxPool<kernel_shape=[2], storage_order=1,'
     ' auto_pad="SAME_UPPER", pads=[0,0]>(x); y1 = Cast<to=1, saturate=1>(x);'
     'y2 = Dropout<seed=3>(x, R); y3 = Neg<__origin="a tool">(x)', x=positive(1, 2, 3), R=0.5)

case("a branch that an empty past does not fit", """y = If<then_branch = a () => (r) {
     s = Shape(past); t = Concat<axis=0>(ONE, s); r = Reshape(past, t) },
     else_branch = b () => (r) { r = Unsqueeze(x, ONE) }>(cached)""",
     x=f(2, 3), past=f(2, 0), ONE=[1], cached=False)
# fmt: on
