package frontend

import (
	"fmt"
	"strings"

	"github.com/seam/seam/internal/system/mapfile"
)

// lookalikes are files that users mistake for models, by their first bytes.
var lookalikes = []struct{ magic, advice string }{
	{"PK\x03\x04", "a ZIP archive, such as a PyTorch checkpoint: export the model with torch.onnx.export"},
	{"\x80\x02", "a Python pickle: export the model with torch.onnx.export"},
	{"\x1f\x8b", "compressed with gzip: unpack it first"},
	{"\x89HDF", "an HDF5 file: convert the model to ONNX"},
	{"\x93NUMPY", "a NumPy array: give the model first, and arrays with ‹input›"},
	{"<!", "a web page, as a failed download leaves: download the model again"},
	{"<html", "a web page, as a failed download leaves: download the model again"},
	{"{", "a JSON file: give the folder that holds config.json and the weights"},
}

// refuseLookalike passes whatever it does not recognize as ONNX, which has no magic number.
func refuseLookalike(path string) error {
	file, err := mapfile.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	head := string(file.Data[:min(len(file.Data), 16)])
	if len(head) > 8 && head[4:8] == "TFL3" {
		return fmt.Errorf("%s is a TensorFlow Lite model: convert it to ONNX", path)
	}
	for _, l := range lookalikes {
		if strings.HasPrefix(head, l.magic) {
			return fmt.Errorf("%s is %s", path, l.advice)
		}
	}
	return nil
}
