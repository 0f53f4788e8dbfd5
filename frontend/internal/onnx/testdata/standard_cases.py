"""Cases for the standard's ops, with weight on what its own node tests leave out."""

import numpy as np
from case import case, codes, f, i8, i32, positive, u8


def each(ops: str, operands: str = "x") -> str:
    """One output for each op of the list."""
    return ";".join(f"y{i} = {op}({operands})" for i, op in enumerate(ops.split()))


# fmt: off
case("functions of one element", each(
    "Abs Neg Sign Ceil Floor Round Exp Erf Sin Cos Atan Sinh Cosh Asinh Relu Sigmoid Tanh Softplus"
    " Softsign HardSwish Mish Gelu LeakyRelu<alpha=0.3> Elu<alpha=2.0> Selu Celu<alpha=0.5>"
    ' HardSigmoid ThresholdedRelu<alpha=0.5> Shrink<bias=0.25> Gelu<approximate="tanh">'), x=f(7))
case("functions of two", each(
    "Add Sub Mul Div Pow Max Min Sum Mean PRelu Mod<fmod=1> Equal Less GreaterOrEqual", "a, b"),
    a=positive(2, 3), b=f(3))
case("bits", each('Mod BitwiseAnd BitwiseXor BitShift<direction="LEFT">', "a, b"),
     a=u8([200, 7, 16]), b=u8([3, 2, 1]))
case("special floats", each("IsNaN IsInf IsInf<detect_positive=0> IsInf<detect_negative=0>"),
     x=[np.inf, -np.inf, np.nan, 1.0])
case("casts", "h = Cast<to=10>(x); y0 = CastLike(h, x); y1 = Cast<to=6>(x); y2 = Cast<to=9>(x);"
     "e = Cast<to=17>(big); y3 = Cast<to=1>(e)", x=f(5), big=[1000.0, -0.3, 17.0])
case("clip without a minimum", 'y0 = Clip(x, "", HI); y1 = Clip(x, lo)', x=f(6), HI=0.5, lo=-0.25)
case("clip at opset 7", "y = Clip<min=-0.5>(x)", 7, x=f(6))
case("softmax without an axis at 11", each("Softmax LogSoftmax Hardmax"), 11, x=f(2, 3, 4))
case("softmax without an axis at 13", each("Softmax LogSoftmax Hardmax<axis=1>"), 13, x=f(2, 3, 4))
case("reduce mean at 17", each("ReduceMean<axes=[1]> ReduceMean<keepdims=0>"), 17, x=f(2, 3, 4))
case("reduce mean at 18", "y0 = ReduceMean(x, A); y1 = ReduceMean<noop_with_empty_axes=1>(x);"
     "y2 = ReduceMean<keepdims=0>(x, axes)", 18, x=f(2, 3, 4), A=[1], axes=[0, -1])
case("reductions", each("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp<keepdims=0> ReduceProd"
                        " ReduceSumSquare ReduceMin", "x, A"), x=positive(2, 3, 2), A=[1])
case("log sum exp of large numbers", "y = ReduceLogSumExp(x)", x=[500.0, 499.0])
case("arg max", each("ArgMax<axis=1> ArgMin<keepdims=0,select_last_index=1>"),
     x=[[1.0, 3, 3], [1, 0, 3]])
case("running totals", each("CumSum CumSum<exclusive=1,reverse=1>", "x, axis"), x=f(2, 4), axis=-1)
case("top k", "y0, y1 = TopK<axis=0>(x, k); y2, y3 = TopK<largest=0>(x, K)",
     x=f(4, 5), k=[2], K=[3])
case("unique", "y0, y1, y2, y3 = Unique<sorted=0>(x); y4, y5, y6, y7 = Unique<axis=1>(x)",
     x=[[2.0, 1, 2, 0], [5, 1, 5, 1]])
case("data-dependent shapes", "y0 = NonZero(m); y1 = Compress<axis=1>(x, keep); n = Size(y0);"
     "y2 = Range(ZERO, n, TWO)", m=[[0, 3], [1, 1]], x=f(2, 3), keep=[True, False, True],
     ZERO=0, TWO=2)
case("gathers", "y0 = Gather<axis=1>(x, i); y1 = GatherElements<axis=2>(x, j);"
     "y2 = GatherND<batch_dims=1>(x, i)", x=f(2, 3, 4), i=[[-1], [1]], j=[[[3, 0]], [[-4, 2]]])
case("scatters", 'y0 = ScatterElements<axis=1, reduction="add">(x, i, u); y1 = ScatterND(x, i, v);'
     'y2 = ScatterND<reduction="max">(x, rows, x)',
     x=f(2, 3), i=[[1, 1], [0, -1]], u=f(2, 2), v=f(2), rows=[[1], [1]])
case("patterns", "y0 = Trilu<upper=0>(x, k); y1 = EyeLike<k=1>(x); y2 = OneHot<axis=1>(i, D, V);"
     "y3 = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)",
     x=f(3, 4), k=-1, i=[[0, -1], [5, 1]], D=3, V=[2.0, 7.0], lengths=[1, 4, 3])
case("a shape built from shapes", "s = Shape<end=2>(x); t = Concat<axis=0>(s, HEADS);"
     "r = Reshape(x, t); p = Transpose<perm=[0,2,1,3]>(r); y0 = Flatten<axis=2>(p);"
     "y1 = ConstantOfShape<value=int32[1]{7}>(s); y2 = Expand(ONE, t); y3 = Tile(x, REPEATS)",
     x=f(2, 3, 4), HEADS=[2, 2], ONE=1.0, REPEATS=[1, 2, 1])
case("attributes that became inputs", "u = Unsqueeze<axes=[0,3]>(x); y0 = Squeeze<axes=[0]>(u);"
     "y1 = Slice<starts=[1], ends=[9], axes=[1]>(x); y2 = Pad<pads=[0,1,1,0], value=3.0>(x);"
     "y3, y4 = Split<axis=1, split=[1,2]>(x); y5, y6 = TopK<k=1>(x)", 9, x=f(2, 3))
case("splits", "y0, y1, y2 = Split<num_outputs=3>(x); y3, y4 = Split(x, sizes)",
     x=f(7), sizes=[2, 5])
case("blocks and crops", 'y0 = DepthToSpace<blocksize=2>(x); y1 = SpaceToDepth<blocksize=2>(x);'
     'y2 = DepthToSpace<blocksize=2, mode="CRD">(x); y3 = CenterCropPad<axes=[1,3]>(x, S)',
     x=f(1, 8, 2, 2), S=[3, 5])
case("gemm", "y0 = Gemm<transB=1>(x, W, B); y1 = Gemm<transA=1, alpha=0.5, beta=2.0>(x, x, c);"
     "y2 = Gemm<transB=1, alpha=3.0>(x, W); y3 = Det(y1)", 21, 1e-4,
     x=f(4, 3), W=f(2, 3), B=f(2), c=f(1, 3))
case("einsum", 'y0 = Einsum<equation="...ij,jk">(a, m); y1 = Einsum<equation="bii->bi">(b);'
     'y2 = Einsum<equation="xbij,bjk,k->ix">(a, b, c); y3 = Einsum<equation="i,j->ji">(c, c)',
     a=f(2, 2, 4, 3), b=f(2, 3, 3), c=f(3), m=f(3, 2))
case("convolutions", 'y0 = Conv<group=2, auto_pad="SAME_LOWER", strides=[2,1]>(x, W, B);'
     'y1 = ConvTranspose<strides=[2,2], pads=[1,0,0,1], output_padding=[1,0]>(x, W)',
     x=f(1, 2, 4, 3), W=f(2, 1, 2, 2), B=f(2))
case("pools", "y0, y1 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x); y2 = GlobalMaxPool(x);"
     "y3 = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(y0, y1); y4 = GlobalAveragePool(x);"
     "y5, y6 = MaxPool<kernel_shape=[2,2], storage_order=1>(x); y7 = GlobalLpPool<p=3>(x);"
     "y8 = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2], ceil_mode=1>(x)",
     x=f(1, 2, 4, 6))
case("an overhanging lp pool", "y = LpPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x)",
     x=f(1, 2, 5))
case("columns to image", "y = Col2Im<strides=[2,1], pads=[1,0,0,1]>(x, IMAGE, BLOCK)",
     x=f(1, 8, 6), IMAGE=[4, 3], BLOCK=[2, 2])
case("deformable convolution", "y = DeformConv<group=2, offset_group=2, pads=[1,0,0,1]>"
     "(x, W, offsets, B, mask)", x=f(2, 4, 3, 3), W=f(2, 2, 2, 2), offsets=f(2, 16, 3, 3), B=f(2),
     mask=f(2, 8, 3, 3))
case("norms", "y0 = BatchNormalization(x, G, B, B, G); y1 = InstanceNormalization(x, G, B);"
     "y2 = GroupNormalization<num_groups=2>(x, G, B); y3 = LRN<size=3, alpha=0.5>(x);"
     "y4, y5, y6 = LayerNormalization(x, G, B); y7 = LpNormalization<p=1, axis=1>(x);"
     "y8 = MeanVarianceNormalization(x); y9, y10, y11 = BatchNormalization<training_mode=1>"
     "(x, G, B, B, G)", x=f(2, 4, 1, 4), G=positive(4), B=f(4))
case("resize with absent inputs", 'y = Resize(x, "", "", S)', 13, x=f(1, 1, 3, 4), S=[1, 1, 5, 3])
case("resize with empty inputs", 'y = Resize<mode="linear">(x, E, E, S)', 11,
     x=f(1, 1, 3, 4), E=np.zeros(0, np.float32), S=[1, 1, 5, 3])
case("resize at 10", 'y0 = Resize(x, UP); y1 = Resize(x, DOWN); y2 = Resize<mode="linear">(x, UP)',
     10, x=f(1, 1, 3, 10), UP=[1.0, 1, 1.5, 2], DOWN=[1.0, 1, 1, 0.7])
case("upsample", "y = Upsample<scales=[1.0,1.0,2.0,3.0]>(x)", 7, x=f(1, 1, 2, 2))
case("resize modes", 'y0 = Resize<mode="cubic", exclude_outside=1>(x, "", scales);'
     'y1 = Resize<mode="linear", antialias=1>(x, "", scales);'
     'y2 = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", scales);'
     'y3 = Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(x, "", "", S);'
     'y4 = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize",'
     ' extrapolation_value=9.0>(x, ROI, scales)',
     x=f(1, 1, 4, 6), scales=[1.0, 1, 2, 0.5], S=[3, 3], ROI=[0.0, 0, 0.2, 0.4, 1, 1, 1.3, 0.9])
case("grids", 'g = AffineGrid(theta, S); y0 = GridSample(x, g);'
     'y1 = GridSample<mode="nearest", padding_mode="border">(x, g);'
     'y2 = GridSample<mode="cubic", padding_mode="reflection", align_corners=1>(x, g)',
     x=f(1, 2, 3, 4), theta=f(1, 2, 3), S=[1, 2, 3, 3])
case("regions", "y0 = RoiAlign<output_height=2, output_width=2>(x, boxes, images);"
     'y1 = RoiAlign<mode="max", sampling_ratio=2, spatial_scale=0.5>(x, boxes, images)',
     x=f(2, 1, 5, 5), boxes=[[0.0, 1, 4, 3], [2, 2, 9, 4]], images=[1, 0])
case("pooled regions", "y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, boxes)",
     x=f(2, 2, 4, 5), boxes=[[1.0, 0, 1, 7, 6], [0, 5, 3, 20, 4]])
case("suppression", each("NonMaxSuppression NonMaxSuppression<center_point_box=1>", "b, s, N, T"),
     b=positive(2, 6, 4), s=f(2, 2, 6), N=[3], T=[0.2])
case("spectra", "w = HannWindow(N); y0 = STFT(x, STEP, w); y1 = DFT<inverse=1>(y0, N);"
     "y2 = BlackmanWindow<periodic=0>(N); y3 = HammingWindow(N);"
     "y4 = MelWeightMatrix(STEP, LENGTH, RATE, LOW, HIGH)", 21, 1e-4,
     x=f(1, 14, 1), N=6, STEP=4, LENGTH=32, RATE=8000, LOW=100.0, HIGH=3500.0)
case("losses", 'y0, y1 = SoftmaxCrossEntropyLoss<ignore_index=1>(x, t, W);'
     'y2 = NegativeLogLikelihoodLoss<reduction="none">(x, t)',
     x=f(2, 3, 2), t=[[0, 1], [2, 2]], W=positive(3))
case("dropout", "y0, y1 = Dropout(x, R); y2 = Dropout(x, R, training)",
     x=f(4), R=0.5, training=False)
case("features", 'y0 = TfIdfVectorizer<mode="TFIDF", min_gram_length=1, max_gram_length=2,'
     ' max_skip_count=1, ngram_counts=[0,2], ngram_indexes=[0,1,2], pool_int64s=[1,2,1,2],'
     ' weights=[0.5,2.0,3.0]>(t); y1 = ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(x);'
     'y2 = ai.onnx.ml.Binarizer(x); y3 = ai.onnx.ml.ArrayFeatureExtractor(x, I)',
     t=[[1, 1, 2, 3, 2], [2, 1, 3, 2, 0]], x=f(2, 3), I=[2, 0])

case("lstm", 'y0, y1, y2 = LSTM<hidden_size=2, direction="bidirectional", clip=1.5>'
     "(x, W, R, B, lengths, h, h, P)", x=f(3, 2, 3), W=f(2, 8, 3), R=f(2, 8, 2), B=f(2, 16),
     lengths=i32([3, 2]), h=f(2, 2, 2), P=f(2, 6))
case("gru", 'y0, y1 = GRU<hidden_size=2, linear_before_reset=1>(x, W, R, B);'
     'y2 = GRU<hidden_size=2, direction="reverse">(x, W, R, B)',
     x=f(3, 2, 3), W=f(1, 6, 3), R=f(1, 6, 2), B=f(1, 12))
case("a long rnn", 'y0, y1 = RNN<hidden_size=1, activations=["LeakyRelu"], activation_alpha=[0.3]>'
     "(x, W, R)", x=f(130, 1, 1), W=f(1, 1, 1), R=[[[0.5]]])
case("attention", "y0 = Attention<is_causal=1>(q, k, k); y1, y2, y3, y4 = Attention"
     "<qk_matmul_output_mode=3>(q, k, k, m, p, p); y5, y6, y7 = Attention<is_causal=1>"
     '(q, k, k, "", p, p); y8 = RMSNormalization(q, G)', 23,
     q=f(1, 4, 2, 2), k=f(1, 2, 2, 2), p=f(1, 2, 3, 2), m=f(2, 5) > -1, G=f(2))
case("rotary embedding", "y = RotaryEmbedding<num_heads=2, interleaved=1, rotary_embedding_dim=2>"
     "(x, COS, SIN, p)", 23, x=f(1, 2, 8), COS=f(4, 1), SIN=f(4, 1), p=[[3, 1]])
case("tensor scatter", 'y = TensorScatter<mode="circular">(x, u, at)', 24,
     x=f(2, 3, 2), u=f(2, 2, 2), at=[2, 0])

BRANCHES = """If<then_branch = a () => (r) { r = Squeeze(outer, AXES) },
                 else_branch = b () => (r) { r = Neg(outer) }>"""
for holds in (True, False):
    case(f"branches that differ in rank, {holds}", f"outer = Abs(x); z = {BRANCHES}(c); y = Exp(z)",
         x=f(1, 3), AXES=[0], c=holds)
case("a loop that grows what it carries", """y0, y1 = Loop<body = b (int64 i, bool c, grown)
     => (more, longer, sum) { longer = Concat<axis=0>(grown, x); sum = ReduceSum(longer);
     more = Less(i, LAST) }>("", GO, x)""", x=f(2), LAST=2, GO=True)
case("a nested loop reads the outermost graph", """y = Loop<body = a (int64 i, bool c, s)
     => (c2, t) { c2 = Identity(c); t = Loop<body = b (int64 j, bool d, u) => (d2, v)
     { d2 = Identity(d); v = Add(u, x) }>(i, "", s) }>(n, "", x)""", x=f(2), n=4)
case("scan", """y0, y1 = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
     scan_output_axes=[1], body = b (s, e) => (t, o) { t = Add(s, e); o = Mul(t, e) }>(h, x)""",
     h=f(2), x=f(2, 3))
case("scan at 8", """y0, y1 = Scan<num_scan_inputs=1, body = b (s, e) => (t, o)
     { t = Add(s, e); o = Neg(t) }>("", h, x)""", 8, h=f(2, 2), x=f(2, 3, 2))
for when, at in (("before the run", "AT"), ("in the run", "at")):
    case(f"sequences known {when}", f"s = SplitToSequence<keepdims=0>(x); a = SequenceAt(s, {at});"
         f"t = SequenceInsert(s, a, {at}); u = SequenceErase(t); y0 = SequenceLength(u);"
         "y1 = ConcatFromSequence<axis=1, new_axis=1>(u); v = SplitToSequence(x, TWO);"
         "w = SequenceMap<body = b (float[?,?] e) => (float[?,?] o) { o = Neg(e) }>(v);"
         "y2 = ConcatFromSequence<axis=0>(w)",
         x=f(3, 2), TWO=2, **{at: -2})
case("unbind", "s = SplitToSequence<keepdims=0>(x, ONE); y = ConcatFromSequence<axis=-1>(s)",
     x=f(3, 2, 2), ONE=1)
case("optionals", "o = Optional(x); y0 = OptionalHasElement(o); y1 = OptionalGetElement(o)", x=f(2))
case("local functions", "y0 = local.Twice<slope=0.5>(x); y1 = local.Leaky(x)", 21, 1e-5, """
     <domain: "local", opset_import: ["": 21]>
     Leaky <a: float = 0.2> (v) => (r) { r = LeakyRelu<alpha: float = @a>(v) }
     <domain: "local", opset_import: ["": 21, "local": 1]>
     Twice <slope> (v) => (r) { m = local.Leaky<a: float = @slope>(v)
                                r = local.Leaky<a: float = @slope>(m) }""", x=f(5))

case("integer products", "y0 = MatMulInteger(a, B, ZA, ZB); y1 = ConvInteger<pads=[1,1]>(x, W, ZA);"
     "y2, y3, y4 = DynamicQuantizeLinear(r)", a=codes(np.uint8, 2, 5), B=codes(np.int8, 5, 3),
     ZA=u8(9), ZB=i8([1, -2, 0]), x=codes(np.uint8, 1, 2, 4), W=codes(np.uint8, 2, 2, 3), r=f(6))
case("linear quantized ops", "y0 = QLinearMatMul(x, S, Z, B, SB, ZB, SY, Z);"
     "y1 = QLinearConv(x, S, Z, W, SB, ZB, SY, Z, BIAS)", 21, 0.01,
     x=codes(np.uint8, 1, 2, 4), S=0.02, Z=u8(70), B=codes(np.int8, 4, 3), SB=[0.01, 0.02, 0.03],
     ZB=i8([0, 0, 0]), SY=0.05, W=codes(np.int8, 3, 2, 2), BIAS=i32([100, -900, 0]))
case("weights in blocks", "w = DequantizeLinear<axis=0, block_size=2>(W, S); y = MatMul(x, w)",
     x=f(2, 4), W=codes(np.int8, 4, 3), S=positive(2, 3))
case("resize at 10 both ways", "y0 = Resize(x, S); y1 = Resize(x, scales)", 10,
     x=np.arange(30, dtype=np.float32).reshape(1, 1, 3, 10),
     S=[1.0, 1, 1.5, 0.7], scales=[1.0, 1, 0.7, 1.3])
case("resize with symmetric ties", ";".join(
     f'y{i} = Resize<coordinate_transformation_mode="half_pixel_symmetric", nearest_mode="{mode}">'
     '(x, "", S)' for i, mode in enumerate(["floor", "ceil", "round_prefer_floor",
                                            "round_prefer_ceil"])),
     x=np.arange(360, dtype=np.float32).reshape(3, 4, 5, 6), S=[1.7, 0.9, 0.6, 1.3])
# fmt: on
