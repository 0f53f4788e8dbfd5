package tests

import (
	"bytes"
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/seam/seam"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/demo/tinyllm"
	"github.com/seam/seam/internal/demo/tinynet"
	"github.com/seam/seam/internal/system/memory"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
)

var (
	damages    = flag.Int("damages", 100, "how many damaged copies of each file TestDamagedFiles tries")
	damageSeed = flag.Uint64("damage-seed", 1, "the seed of TestDamagedFiles")
)

const (
	patience   = time.Minute
	mostMemory = 1e9
)

// span is a part of a file where a change does more than alter a weight.
type span struct{ start, end int }

// damage cuts a copy of whole short, or changes up to three bytes, mostly inside the spans.
func damage(random *rand.Rand, whole []byte, spans []span) []byte {
	place := func() int {
		s := append(slices.Concat(spans, spans, spans), span{0, len(whole)})[random.IntN(3*len(spans)+1)]
		return s.start + random.IntN(s.end-s.start)
	}
	if random.IntN(5) == 0 {
		return whole[:place()]
	}
	changed := slices.Clone(whole)
	for range 1 + random.IntN(3) {
		changed[place()] ^= []byte{1, 2, 0x40, 0x80, 0xff, byte(1 + random.IntN(255))}[random.IntN(6)]
	}
	return changed
}

// TestDamagedFiles compiles and runs damaged models. Each may work or be refused, but may not
// panic, hang, or take much memory. A damaged artifact must never open.
func TestDamagedFiles(t *testing.T) {
	t.Setenv(memory.Variable, "400MB")
	device := modeltest.SoC(t, "sm8650")
	path, random := filepath.Join(t.TempDir(), "model"), rand.New(rand.NewPCG(*damageSeed, 0))
	size, template := len(tinynet.ONNX), bytes.Index(tinyllm.GGUF, []byte("tokenizer.chat_template"))
	for _, file := range []struct {
		whole []byte
		spans []span
	}{
		{tinynet.ONNX, []span{{0, 2500}, {size - 400, size}}},
		{tinyllm.GGUF, []span{{0, 1000}, {template, template + 2500}}},
	} {
		require.NoError(t, os.WriteFile(path, file.whole, 0o666))
		artifact, err := compileAndRun(path, seam.Options{Target: device})
		require.NoError(t, err)
		for i := range *damages {
			require.NoError(t, os.WriteFile(path, damage(random, file.whole, file.spans), 0o666))
			options := []seam.Options{{}, {Target: device}}[i%2]
			requireSurvival(t, i, func() error {
				_, err := compileAndRun(path, options)
				return err
			})
			if changed := damage(random, artifact, []span{{0, 64}, {len(artifact) - 4000, len(artifact)}}); !bytes.Equal(changed, artifact) {
				_, err := artifacts.Read(changed)
				require.Error(t, err, "artifact %d", i)
			}
		}
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	t.Logf("took %d MB from the system", stats.Sys/1e6)
	require.Less(t, float64(stats.Sys), mostMemory)
}

func requireSurvival(t *testing.T, number int, work func() error) {
	ended := make(chan string, 1)
	go func() {
		defer func() {
			if recover() != nil {
				ended <- "internal error: panic\n" + string(debug.Stack())
			}
		}()
		if err := work(); err != nil {
			ended <- err.Error()
		}
		close(ended)
	}()
	select {
	case message := <-ended:
		require.NotContains(t, message, "internal error", "copy %d", number)
	case <-time.After(patience):
		t.Fatalf("copy %d hangs", number)
	}
}

func compileAndRun(path string, o seam.Options) ([]byte, error) {
	ctx := context.Background()
	o.Language = seam.Language{Context: 64, Chunk: 16}
	compiled, err := seam.Compile(ctx, path, o)
	if err != nil {
		return nil, err
	}
	defer func() { _ = compiled.Close() }()
	var artifact bytes.Buffer
	if err := artifacts.Write(&artifact, compiled, nil); err != nil {
		return nil, err
	}
	m, err := artifacts.Read(artifact.Bytes())
	if err != nil {
		panic(err) // whatever compiles must open
	}
	return artifact.Bytes(), runOnce(ctx, m)
}

func runOnce(ctx context.Context, m *model.Model) error {
	e, err := engine.New(engine.Options{Threads: 1})
	if err != nil {
		return err
	}
	defer func() { _ = e.Close() }()
	if m.Language == nil {
		runner, err := e.Load(m.Entries[0])
		if err == nil {
			_, err = runner.Run(ctx, irtest.Inputs(m.Entries[0].Graph, 1), nil)
		}
		return err
	}
	text, err := llm.New(m, e, llm.Options{})
	if err != nil {
		return err
	}
	defer func() { _ = text.Close() }()
	for _, err := range text.Generate(ctx, llm.Request{Prompt: llm.Prompt{Messages: []llm.Message{{Role: "user", Content: "Hello"}}}, MaxTokens: 2}) {
		if err != nil {
			return err
		}
	}
	return nil
}
