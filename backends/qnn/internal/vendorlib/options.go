package vendorlib

import (
	"maps"
	"slices"
	"strconv"

	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/target"
)

// providerOptions leaves an SoC without a model number, which is this machine's, to the backend.
func (l *Loaded) providerOptions(soc *target.Target) map[string]string {
	options := map[string]string{
		"backend_path":                             l.Backend,
		"enable_htp_fp16_precision":                "1",
		"offload_graph_io_quantization":            "0",
		"htp_graph_finalization_optimization_mode": "3",
		// The compiler takes 4 MiB if it is not told, and an SoC with less refuses the result.
		"vtcm_mb": strconv.FormatInt(max(soc.VTCMBytes>>20, 1), 10),
	}
	if soc.SoCModel != 0 {
		options["soc_model"] = strconv.Itoa(soc.SoCModel)
	}
	return options
}

// reserved are the provider's options on which the checks of a context depend, with what sets each.
var reserved = map[string]string{
	"soc_model":    "the target's soc_model",
	"htp_arch":     "the target's arch",
	"vtcm_mb":      "the target's vtcm_mib",
	"backend_path": "the folder of Qualcomm's libraries",
	"backend_type": "the folder of Qualcomm's libraries",
}

// CheckOptions refuses those of a user's options for the provider that Seam has to set itself.
func CheckOptions(options map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if source, taken := reserved[name]; taken {
			return option.Errorf("‹qnn-option› cannot set %s, which follows from %s: change that instead", name, source)
		}
	}
	return nil
}
