package main

import (
	"github.com/spf13/pflag"

	"github.com/seam/seam"
)

func addPlacementFlags(*pflag.FlagSet, *seam.Placement) {}
