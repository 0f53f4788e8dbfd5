package paged

// A page holds 32 positions of every layer, and attention's blocks end at every 512th position.
//
// The int8 and int4 caches apply a Hadamard rotation to keys and values, which spreads a few large channels over
// all of them. int4 also subtracts from each key the mean of the page before, and has a scale for each 16 elements
// of a key. A sequence's first page has no page before it, and is int8. Storing a position in either format takes
// longer than in fp16.
