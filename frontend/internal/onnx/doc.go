// Package onnx imports ONNX files. Opset versions, defaults and functions end here: each
// node is lowered into the core ops, and no weight is read until it is loaded.
//
// # Attributes that are ignored
//
// Every attribute, input and output of a node is applied or refused, except for these, which cannot change the result:
//
//   - consumed_inputs, and names that start with __, are hints for other tools.
//   - softmax_precision and stash_type ask for sums in single precision or more, which Seam always has.
//     LayerNormalization's stash_type does set the type of its statistics.
//   - MatMulNBits' accuracy_level and TopK's sorted permit a looser result, and do not ask for one.
//   - Gemm's broadcast, Optional's type, output_sequence and mask_index_type repeat what the inputs and outputs say.
//   - is_test, and ratio and momentum outside training, do not matter to inference.
//   - The scale of com.microsoft's RotaryEmbedding is not applied by ONNX Runtime either.
//   - A setting of a feature that the node does not use, such as pads beside auto_pad, has no effect in the standard.
//
// The test that matches EveryAttribute holds the importer to this, for the schemas of ONNX 1.24 (opsets 1 to 29) and
// ONNX Runtime 1.32. The one that matches AgainstONNXRuntime covers rounding ties, 64-bit integers and empty tensors.
package onnx
