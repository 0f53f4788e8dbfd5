"""Cases for the ops that ONNX Runtime's optimizers and quantizers leave in files."""

import numpy as np
from case import case, codes, f, i8, i32, positive, u8

# fmt: off
case("gelus", "y0 = ms.Gelu(x); y1 = ms.BiasGelu(x, B); y2 = ms.FastGelu(x, B);"
     "y3 = ms.QuickGelu(x)", x=f(2, 4), B=f(4))
case("fused convolution", 'y0 = ms.FusedConv<activation="Relu">(x, W, B, x);'
     'y1 = ms.FusedConv<activation="Clip", activation_params=[0.0,1.0]>(x, W);'
     'y2 = ms.FusedConv<activation="HardSigmoid", activation_params=[0.3,0.4]>(x, W)',
     x=f(1, 2, 3, 3), W=f(2, 2, 1, 1), B=f(2))
case("fused products", "y0 = ms.FusedMatMul<alpha=0.5, transB=1>(a, a);"
     "y1 = ms.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(a, a);"
     'y2 = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.1>(m, W, B)',
     a=f(2, 3, 4), m=f(2, 3), W=f(3, 2), B=f(2))
case("skip norms", 'y0, "", "", y1 = ms.SkipLayerNormalization(x, s, G, B, B);'
     'y2, "", "", y3 = ms.SkipSimplifiedLayerNormalization<epsilon=0.01>(x, s, G, B);'
     "y4 = SimplifiedLayerNormalization<axis=-1, epsilon=0.01>(x, G)",
     x=f(2, 3, 4), s=f(2, 3, 4), G=f(4), B=f(4))
case("embedding norm", "y0, y1, y2 = ms.EmbedLayerNormalization(t, s, W, P, S, G, B, m)",
     t=i32([[3, 0, 1]]), s=i32([[0, 1, 1]]), W=f(4, 4), P=f(5, 4), S=f(2, 4), G=f(4), B=f(4),
     m=i32([[1, 1, 0]]))

for kind, mask in (("lengths", [3, 2]), ("flags", [[1, 1, 1], [0, 1, 1]])):
    case(f"attention with a mask of {kind}", "y = ms.Attention<num_heads=2>(x, W, B, m)",
         x=f(2, 3, 4), W=f(4, 12), B=f(12), m=i32(mask))
case("attention with a past",
     'y0, y1 = ms.Attention<num_heads=2, unidirectional=1>(x, W, B, "", p)',
     x=f(1, 2, 4), W=f(4, 12), B=f(12), p=f(2, 1, 2, 3, 2))
case("attention with wider values", "y = ms.Attention<num_heads=2, qkv_hidden_sizes=[4,4,6],"
     ' scale=0.3>(x, W, B, m, "", b)', x=f(1, 2, 4), W=f(4, 14), B=f(14), b=f(1, 2, 2, 2),
     m=i32([[[1, 0], [1, 1]]]))
case("multi-head attention", "y0 = ms.MultiHeadAttention<num_heads=2>(q, k, k, B, m);"
     'y1, y2, y3 = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(q, q, q, "", "", "", p, p);'
     "y4 = ms.MultiHeadAttention<num_heads=2>(q, p, p)",
     q=f(1, 2, 4), k=f(1, 3, 4), B=f(12), m=i32([[1, 0, 1]]), p=f(1, 2, 3, 2))
case("rotary offsets", "y0 = ms.RotaryEmbedding(x, first, COS, SIN);"
     "y1 = ms.RotaryEmbedding<interleaved=1>(h, all, COS, SIN)",
     x=f(1, 2, 8), h=f(1, 2, 2, 4), first=[1], all=[[3, 0]], COS=f(4, 2), SIN=f(4, 2))

GROUPED = "y0, y1, y2 = ms.GroupQueryAttention<num_heads=2, kv_num_heads=1"
case("grouped prompt", GROUPED + ', do_rotary=1>(x, "", "", p, p, last, total, COS, SIN)',
     x=f(1, 3, 64), p=f(1, 1, 0, 16), last=i32([2]), total=i32(3), COS=f(4, 8), SIN=f(4, 8))
case("grouped step", GROUPED + ", local_window_size=2, softcap=1.5>(q, k, k, p, p, last, total)",
     q=f(1, 1, 16), k=f(1, 1, 8), p=f(1, 1, 3, 8), last=i32([3]), total=i32(4))
case("grouped steps of unequal pasts", GROUPED + ">(q, k, k, p, p, last, total)",
     q=f(2, 1, 16), k=f(2, 1, 8), p=f(2, 1, 2, 8) * np.array([1, 0], np.float32).reshape(2, 1),
     last=i32([1, 2]), total=i32(3))
case("grouped chunk", GROUPED + ", do_rotary=1, rotary_interleaved=1>"
     "(q, k, k, p, p, last, total, COS, SIN)", q=f(1, 2, 32), k=f(1, 2, 16), p=f(1, 1, 2, 16),
     last=i32([3]), total=i32(4), COS=f(4, 8), SIN=f(4, 8))

# The native engine rounds the activations of a block-quantized product to 15 bits.
for bits, block, zeros in ((4, 32, None), (4, 16, "packed"), (8, 32, "packed"), (2, 32, "real")):
    count = -(-40 // block)
    points = {"packed": codes(np.uint8, 3, -(-count * bits // 8)), "real": positive(3, count)}
    case(f"{bits} bits in blocks of {block}",
         f"y = ms.MatMulNBits<K=40, N=3, bits={bits}, block_size={block}>"
         f'(x, W, S, {"Z" if zeros else chr(34) * 2}, "", B)', 21, 1e-3,
         x=f(2, 40), W=codes(np.uint8, 3, count, block * bits // 8) * 2, S=positive(3, count),
         B=f(3), **({"Z": points[zeros]} if zeros else {}))
case("rows of blocks", "y0 = ms.GatherBlockQuantized<block_size=16>(W, i, S);"
     "y1 = ms.GatherBlockQuantized<block_size=16>(W, i, S, Z)",
     W=codes(np.uint8, 3, 16) * 2, i=[[2, 0]], S=positive(3, 2), Z=codes(np.uint8, 3, 1))

Q = {"S": 0.03, "Z": u8(60), "T": 0.047, "U": u8(100)}
case("linear quantized functions", "y0 = ms.QLinearAdd(x, S, Z, x, T, U, T, U);"
     "y1 = ms.QLinearMul(x, S, Z, x, T, U, T, U); y2 = ms.QLinearSigmoid(x, S, Z, P, U);"
     "y3 = ms.QLinearLeakyRelu<alpha=0.2>(x, S, Z, T, U);"
     "y4 = ms.QLinearConcat<axis=1>(T, U, x, S, Z, x, T, U);"
     "y5 = ms.QLinearGlobalAveragePool<channels_last=1>(x, S, Z, T, U);"
     "y6 = ms.QLinearAveragePool<kernel_shape=[2,2]>(x, S, Z, T, U);"
     "y7 = ms.QLinearSoftmax<axis=-1, opset=13>(x, S, Z, P, O);"
     "y8 = ms.QLinearWhere(c, x, S, Z, x, T, U, T, U)", 21, 0.011,
     x=codes(np.uint8, 1, 2, 3, 2), c=f(1, 2, 3, 2) > 0, P=1 / 256, O=u8(0), **Q)
case("quantized gemm", "y0 = ms.QGemm<transB=1>(x, S, Z, W, SW, ZW, B, T, U);"
     "y1 = ms.QGemm<transB=1, alpha=0.5>(x, S, Z, W, SW, ZW, B)", 21, 0.01, x=codes(np.uint8, 2, 4),
     W=codes(np.int8, 3, 4), SW=[0.01, 0.02, 0.03], ZW=i8([0, 0, 0]), B=i32([900, -50, 0]), **Q)
case("dynamic products", "y0 = ms.DynamicQuantizeMatMul(x, W, S, Z, B);"
     "q, s, z = DynamicQuantizeLinear(x); y1 = ms.MatMulIntegerToFloat(q, W, s, S, z, Z, B);"
     'y2 = ms.QAttention<num_heads=1>(q, W, B, s, S, "", z, Z)',
     x=f(1, 3, 2), W=codes(np.int8, 2, 6), S=positive(6) / 64, Z=codes(np.int8, 6) // 8, B=f(6))
# ONNX Runtime also rounds the activations here, and Seam does not.
case("quantized lstm", 'y0, y1, y2 = ms.DynamicQuantizeLSTM<hidden_size=2>'
     '(x, W, R, "", "", "", "", "", S, Z, S, Z)', 21, 0.02,
     x=f(3, 1, 3), W=codes(np.int8, 1, 3, 8), R=codes(np.int8, 1, 2, 8), S=[0.02], Z=i8([0]))
case("quantized embedding norm", 'y0, y1 = ms.QEmbedLayerNormalization(t, t, W, W, W, G, G, t,'
     " S, T, S, T, S, Z, U, Z, U, Z)", 21, 1e-4,
     t=i32([[1, 1, 0]]), W=codes(np.uint8, 3, 4), G=codes(np.uint8, 4), **Q)
# fmt: on
