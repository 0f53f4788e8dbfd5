package main

import (
	"github.com/spf13/pflag"

	"github.com/seam/seam"
)

// inputFlags are those of addInputFlags. They apply to an artifact as well as to a MODEL.
var inputFlags = []string{"--tokenizer", "--mean", "--std", "--crop", "--bgr"}

func addInputFlags(set *pflag.FlagSet, in *seam.Inputs) {
	set.StringVar(&in.Tokenizer, "tokenizer", "", "the tokenizer.json `file` for text, if none is beside the model")
	set.Float64SliceVar(&in.Mean, "mean", nil, "what is taken from a picture's pixels of 0..1, as `R,G,B` or one number")
	set.Float64SliceVar(&in.Std, "std", nil, "what they are then divided by, as `R,G,B` or one number")
	set.Float64Var(&in.Crop, "crop", 0, "keep this `share` of a picture's short side, around its centre")
	set.BoolVar(&in.BGR, "bgr", false, "the model takes blue first")
	// pflag would show these as "(default [])".
	set.Lookup("mean").DefValue, set.Lookup("std").DefValue = "", ""
}
