package main

import (
	"github.com/spf13/pflag"

	"github.com/seam/seam"
)

func addQuantizationFlags(*pflag.FlagSet, *seam.Quantization) {}
