// Package paged computes attention over the paged KV cache, and RoPE.
//
// A query's positions are cut into blocks at fixed places. Each block gets its own softmax, and the
// blocks are merged in order. So the result has the same bits whether one worker takes all blocks of
// many queries, as in prefill, or the blocks of one query are spread over the workers, as in decode.
//
// A page holds 32 positions of every layer, and attention's blocks end at every 512th position.
//
// The int8 and int4 caches apply a Hadamard rotation to keys and values, which spreads a few large channels over
// all of them. int4 also subtracts from each key the mean of the page before, and has a scale for each 16 elements
// of a key. A sequence's first page has no page before it, and is int8. Storing a position in either format takes
// longer than in fp16.
package paged
