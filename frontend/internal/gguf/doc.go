// Package gguf reads GGUF files: models, whole or split, their vocabularies, and LoRA
// adapters. Package transformer turns what it reads into a model.
//
// # Keys
//
// An unknown key under the architecture's name is refused. Keys that cannot change the result are ignored: those
// that repeat the tensors' shapes, those that llama.cpp's converter copies for families that ignore them, those at
// a value that does nothing, and the keys and tensors for pictures in Ollama's files.
//
// # What GGUF does not record
//
//   - Mistral's sliding window is 4096 if the file has the shape and the RoPE base of Mistral 7B v0.1. Another file
//     with that base, and with Mistral's name or its context and shared heads, is refused past 4096 tokens, and a
//     Ministral past 32768, until the user gives the window.
//   - Qwen has no sliding window, as in every published Qwen. A window that the user gives applies to every layer.
//   - Phi-3's window, in the first conversions, is 2047 for the models of 4096 tokens.
//   - The norm's epsilon, Gemma 2's window and soft caps, and Gemma 3's RoPE bases are those that every model of the
//     family has. Llama and BERT files must state their epsilon.
//   - In Ollama's files, Gemma 3's RoPE is scaled by 8 from 4B up. The soft cap that its 1B file states is left out,
//     as Ollama leaves it out.
//   - yarn_attn_factor may have been attention_factor, or attn_factor, which transformers ignores. Over 1 it is the
//     gain, and otherwise it is ignored, as in llama.cpp.
//   - Gemma's attention scale is 1/sqrt(head size), or 1/sqrt(width / heads) at the depth of the 27B models, unless
//     the file has ARCH.attention.scale.
//   - Every sixth Gemma 3 layer is global, unless the file has a pattern.
//   - The chosen experts' shares sum to 1, unless ARCH.expert_weights_norm is false.
//   - An embedding has length 1 if the file names a pooling.
package gguf
