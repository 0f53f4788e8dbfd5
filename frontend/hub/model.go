package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/gguf"
	"github.com/seam/seam/frontend/hf"
	"github.com/seam/seam/internal/modelfiles"
	"github.com/seam/seam/internal/usertext"
)

// The files that Seam reads from a folder, besides its configuration and weights.
var (
	tokenizerFiles = []string{
		"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "generation_config.json",
		"chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja",
	}
	onnxCompanions = []string{"config.json", "preprocessor_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"}
)

const maxListingBytes = 16 << 20

// fetchModel fetches a file or a folder, which is empty for the whole repository, and returns
// the name of what to open.
func (r *repository) fetchModel(ctx context.Context, name string) (string, error) {
	if name != "" {
		if found, err := r.getIfThere(ctx, name); err != nil {
			return "", err
		} else if found {
			return name, r.fetchCompanions(ctx, name)
		}
	}
	if found, err := r.fetchFolder(ctx, name); err != nil || found {
		return name, err
	}
	choices := r.modelFiles(ctx)
	switch {
	case name == "" && len(choices) == 1:
		return r.fetchModel(ctx, choices[0])
	case r.unusable != nil && len(choices) == 0:
		return "", r.unusable
	case r.offline != nil:
		return "", fmt.Errorf("it is not in the cache, and %w", r.offline)
	case len(choices) > 0:
		return "", fmt.Errorf("name one of the repository's model files, as in hf:%s/%s. It has %s", r.id, choices[0], strings.Join(choices, ", "))
	case name != "":
		return "", fmt.Errorf("%w: check the names", errAbsent)
	}
	return "", errors.New("there is no such repository, or it has no safetensors, GGUF or ONNX model: check the name")
}

// getIfThere is get for a file that need not exist.
func (r *repository) getIfThere(ctx context.Context, file string) (bool, error) {
	err := r.get(ctx, file)
	if errors.Is(err, errAbsent) {
		return false, nil
	}
	return err == nil, err
}

func (r *repository) getThoseThere(ctx context.Context, dir string, files []string) error {
	for _, file := range files {
		if _, err := r.getIfThere(ctx, path.Join(dir, file)); err != nil {
			return err
		}
	}
	return nil
}

func (r *repository) getAll(ctx context.Context, dir string, files []string) error {
	for _, file := range files {
		err := r.get(ctx, path.Join(dir, file))
		if err != nil && r.offline != nil {
			return fmt.Errorf("%s is not in the cache, and %w", file, r.offline)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// fetchFolder fetches a transformers model or a PEFT adapter, and reports whether dir holds one.
func (r *repository) fetchFolder(ctx context.Context, dir string) (bool, error) {
	found, err := r.getIfThere(ctx, path.Join(dir, "config.json"))
	if err != nil {
		return false, err
	}
	if r.skipWeights {
		err = r.getThoseThere(ctx, dir, tokenizerFiles)
		usable := isFile(r.snapshotPath(path.Join(dir, tokenizerFiles[0])))
		if found && !usable {
			r.unusable = errors.New("it has no tokenizer.json: transformers writes one with AutoTokenizer.from_pretrained(NAME).save_pretrained(DIR)")
		}
		return usable, err
	}
	if found {
		r.unusable = hf.CheckConfig(r.snapshotPath(dir))
	}
	if found && r.unusable == nil {
		// The weights come last, so that a snapshot that has them has everything.
		if err := r.getThoseThere(ctx, dir, tokenizerFiles); err != nil {
			return false, err
		}
		if err := r.fetchModules(ctx, dir); err != nil {
			return false, err
		}
		if found, err = r.fetchWeights(ctx, dir); err != nil || found {
			return found, err
		}
	}
	if found, err = r.getIfThere(ctx, path.Join(dir, "adapter_config.json")); !found {
		return false, err
	}
	return true, r.getAll(ctx, dir, []string{"adapter_model.safetensors"})
}

// readListing fetches and decodes a file that names others. One that cannot be decoded lists
// nothing: its reader will say what is wrong with it.
func readListing[T any](ctx context.Context, r *repository, file string, listing *T) (bool, error) {
	found, err := r.getIfThere(ctx, file)
	if text, unread := usertext.ReadFile(r.snapshotPath(file)); found && unread == nil {
		_ = json.Unmarshal(text, listing)
	}
	return found, err
}

func (r *repository) fetchWeights(ctx context.Context, dir string) (bool, error) {
	if found, err := r.getIfThere(ctx, path.Join(dir, "model.safetensors")); err != nil || found {
		return found, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if found, err := readListing(ctx, r, path.Join(dir, "model.safetensors.index.json"), &index); !found {
		return false, err
	}
	return true, r.getAll(ctx, dir, slices.Compact(slices.Sorted(maps.Values(index.Shards))))
}

// fetchModules fetches the pooling settings of a sentence-transformers model.
func (r *repository) fetchModules(ctx context.Context, dir string) error {
	var modules []struct{ Path, Type string }
	_, err := readListing(ctx, r, path.Join(dir, "modules.json"), &modules)
	for _, module := range modules {
		if strings.HasSuffix(module.Type, ".Pooling") {
			return r.getAll(ctx, dir, []string{path.Join(module.Path, "config.json")})
		}
	}
	return err
}

func (r *repository) fetchCompanions(ctx context.Context, file string) error {
	dir := path.Dir(file)
	switch strings.ToLower(path.Ext(file)) {
	case ".gguf":
		parts := gguf.Parts(file)
		if r.skipWeights {
			parts = parts[:1] // which has the tokenizer
		}
		return r.getAll(ctx, "", parts)
	case ".safetensors", ".json":
		_, err := r.fetchFolder(ctx, dir)
		return err
	}
	if !r.skipWeights {
		if err := r.getAll(ctx, dir, modelfiles.ExternalData(r.snapshotPath(file))); err != nil {
			return err
		}
	}
	if err := r.getThoseThere(ctx, dir, onnxCompanions); err != nil || dir == "." {
		return err
	}
	return r.getThoseThere(ctx, path.Dir(dir), onnxCompanions)
}

// modelFiles lists the repository's GGUF and ONNX files, as far as can be found out. A split
// model counts once.
func (r *repository) modelFiles(ctx context.Context) []string {
	files := slices.DeleteFunc(r.allFiles(ctx), func(file string) bool {
		extension := strings.ToLower(path.Ext(file))
		return extension != ".onnx" && (extension != ".gguf" || gguf.Parts(file)[0] != file)
	})
	slices.Sort(files)
	return files
}

func (r *repository) allFiles(ctx context.Context) (files []string) {
	if r.offline != nil {
		_ = fs.WalkDir(os.DirFS(r.snapshotPath("")), ".", func(file string, _ fs.DirEntry, _ error) error {
			files = append(files, file)
			return nil
		})
		return files
	}
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	response, err := r.send(ctx, http.MethodGet, r.Endpoint+"/api/models/"+r.id+"/revision/"+r.revision, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	var listing struct{ Siblings []struct{ RFilename string } }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxListingBytes)).Decode(&listing)
	for _, sibling := range listing.Siblings {
		files = append(files, sibling.RFilename)
	}
	return files
}
