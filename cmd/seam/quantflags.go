package main

import (
	"github.com/spf13/pflag"

	"github.com/seam/seam"
)

// inputFlags are those of addInputFlags. They apply to an artifact as well as to a MODEL.
var inputFlags = []string{"--tokenizer", "--mean", "--std", "--crop", "--bgr"}

func addQuantizationFlags(set *pflag.FlagSet, q *seam.Quantization) {
	set.StringVar(&q.Precision, "precision", "", "the number formats `P`: keep (the default), w8a8, w8a16, w4a16, w8a8-shadow, or weight-only w8, w4")
	set.StringVar(&q.Calibration, "calibration", "",
		"sample inputs, as `DATA`: an .npz file or a folder of them, a folder of pictures, or a text file")
	set.IntVar(&q.Samples, "samples", 0, "use at most `N` calibration samples (default 512, or 64 windows of text)")
	set.Float64Var(&q.MinSQNR, "min-sqnr", 0, "give layers more bits until every output has this SQNR, in `dB`")
	set.Float64Var(&q.MaxKL, "max-kl", 0, "give a language model's layers more bits until its divergence from float is under `KL`")
	set.StringArrayVar(&q.NodePrecisions, "node-precision", nil, "another precision, or float, for the nodes that match, as `GLOB=P`")
	set.StringSliceVar(&q.Without, "without", nil,
		"turn accuracy `methods` off: all, or some of mse, equalize, smooth, awq, bias, gptq, rotate, first-token")
	addInputFlags(set, &q.Inputs)
}

func addInputFlags(set *pflag.FlagSet, in *seam.Inputs) {
	set.StringVar(&in.Tokenizer, "tokenizer", "", "the tokenizer.json `file` for text, if none is beside the model")
	set.Float64SliceVar(&in.Mean, "mean", nil, "what is taken from a picture's pixels of 0..1, as `R,G,B` or one number")
	set.Float64SliceVar(&in.Std, "std", nil, "what they are then divided by, as `R,G,B` or one number")
	set.Float64Var(&in.Crop, "crop", 0, "keep this `share` of a picture's short side, around its centre")
	set.BoolVar(&in.BGR, "bgr", false, "the model takes blue first")
	// pflag would show these as "(default [])".
	set.Lookup("mean").DefValue, set.Lookup("std").DefValue = "", ""
}
