// Package hub downloads models from Hugging Face into the cache that its other clients use.
package hub

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Client says where models come from and where they are kept.
type Client struct {
	Endpoint string // the hub's address
	Token    string // sent to Endpoint's host and no other
	CacheDir string
	Offline  bool // use the cache alone

	// Patience is how long the server may stay silent. RetryDelay is the wait before the second
	// attempt at a request, and doubles for each further one.
	Patience, RetryDelay time.Duration
	// Progress, if set, is told how many bytes of a file have arrived.
	Progress func(task string, done, total int64)
}

// FromEnvironment returns a client set up by the variables that Hugging Face's own reads:
// HF_ENDPOINT, HF_TOKEN, HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT.
func FromEnvironment() (*Client, error) {
	home := os.Getenv("HF_HOME")
	if home == "" {
		user, err := os.UserHomeDir()
		if err != nil && os.Getenv("XDG_CACHE_HOME") == "" && os.Getenv("HF_HUB_CACHE") == "" {
			return nil, fmt.Errorf("there is no folder for downloads (%w): set HF_HOME", err)
		}
		home = filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(user, ".cache")), "huggingface")
	}
	saved, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // left by `hf auth login`
	c := &Client{
		Endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		Token:    strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), string(saved))),
		CacheDir: cmp.Or(os.Getenv("HF_HUB_CACHE"), filepath.Join(home, "hub")),
		Offline:  slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE"))),
		Patience: 30 * time.Second, RetryDelay: 500 * time.Millisecond,
	}
	if seconds, err := strconv.ParseUint(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 10, 31); err == nil && seconds > 0 {
		c.Patience = time.Duration(seconds) * time.Second
	}
	return c, nil
}

// Fetch makes sure that the cache holds OWNER/NAME[@REVISION][/FILE], and returns its path.
//
// A repository or a folder in it brings only the files that Seam reads. A file brings those
// that it needs: the other parts of a split GGUF, and an ONNX file's external data and the
// tokenizer and preprocessor settings near it. If the hub cannot be reached, the cache serves.
func (c *Client) Fetch(ctx context.Context, name string) (string, error) {
	return c.fetch(ctx, name, false)
}

// FetchTokenizer is Fetch for a caller that needs no weights. It spares them where it can.
func (c *Client) FetchTokenizer(ctx context.Context, name string) (string, error) {
	return c.fetch(ctx, name, true)
}

const namePart = `\w[\w.-]*`

var nameForm = regexp.MustCompile(`^(` + namePart + `/` + namePart + `)(?:@(` + namePart + `))?(?:/(.*))?$`)

func (c *Client) fetch(ctx context.Context, name string, skipWeights bool) (string, error) {
	parts := nameForm.FindStringSubmatch(name)
	if parts == nil {
		return "", fmt.Errorf("hf:%s: write hf:OWNER/NAME or hf:OWNER/NAME/FILE", name)
	}
	r := newRepository(c, parts[1], cmp.Or(parts[2], "main"))
	r.skipWeights = skipWeights
	found, err := r.fetchModel(ctx, strings.TrimSuffix(parts[3], "/"))
	if err == nil {
		err = r.recordRevision()
	}
	if err != nil {
		return "", fmt.Errorf("hf:%s: %w", name, err)
	}
	return r.snapshotPath(found), nil
}
