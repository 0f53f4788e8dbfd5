package hub

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/seam/seam/internal/formats/usertext"
)

// FromEnvironment returns a client set up by the variables that huggingface_hub reads, in the same way.
func FromEnvironment() (*Client, error) {
	home := expand(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface")))
	c := &Client{
		Endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		CacheDir: cmp.Or(expand(firstSet("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")), filepath.Join(home, "hub")),
		Offline:  isTrue(firstSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
		Patience: cmp.Or(seconds(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT")), 30*time.Second), RetryDelay: 500 * time.Millisecond,

		refreshPatience: seconds(os.Getenv("HF_HUB_ETAG_TIMEOUT")),
		noLinks:         isTrue(os.Getenv("HF_HUB_DISABLE_SYMLINKS")),
		withheld:        isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
	}
	if strings.HasPrefix(c.CacheDir, "~") {
		return nil, fmt.Errorf("there is no home folder for %s: set HF_HOME to a folder for downloads", c.CacheDir)
	}
	if !c.withheld {
		saved, _ := usertext.ReadFile(cmp.Or(expand(os.Getenv("HF_TOKEN_PATH")), filepath.Join(home, "token"))) // left by `hf auth login`
		c.Token = cmp.Or(cleanToken(firstSet("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")), cleanToken(string(saved)))
	}
	return c, nil
}

func firstSet(variable, older string) string { return cmp.Or(os.Getenv(variable), os.Getenv(older)) }

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(value))
}

// seconds is 0 for anything but a whole number.
func seconds(text string) time.Duration {
	n, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	return time.Duration(n) * time.Second
}

func cleanToken(token string) string {
	return strings.TrimSpace(strings.NewReplacer("\r", "", "\n", "").Replace(token))
}

var (
	leadingTilde = regexp.MustCompile(`^~([/\\]|$)`)
	variable     = regexp.MustCompile(`\$\w+|\$\{[^}]*\}`)
)

// expand does for a path what a shell would have, as settings from a .env file or a Dockerfile need.
// As in Python, a variable that is not set stays as it is written.
func expand(path string) string {
	if home, err := os.UserHomeDir(); err == nil && leadingTilde.MatchString(path) {
		path = home + path[1:]
	}
	return variable.ReplaceAllStringFunc(path, func(written string) string {
		if value, set := os.LookupEnv(strings.Trim(written, "${}")); set {
			return value
		}
		return written
	})
}
