package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxAttempts  = 6 // in a row that bring nothing
	maxRedirects = 10
	maxWait      = 10 * time.Minute // that a server may ask for; the hub's own limits last five
	lockPoll     = 200 * time.Millisecond
	// defaultRefreshPatience bounds the question whether a cached model has a newer commit.
	defaultRefreshPatience = 10 * time.Second
)

// transientError is a failure that another attempt may not meet.
type transientError struct {
	error
	wait       time.Duration // that the server asked for
	progressed bool          // the attempt brought the download further
}

func (e transientError) Unwrap() error { return e.error }

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// retry repeats attempt while it fails with a transientError, waiting longer each time.
func (c *Client) retry(ctx context.Context, attempts int, attempt func() error) error {
	for failures := 0; ; {
		err := attempt()
		transient, ok := errors.AsType[transientError](err)
		if transient.progressed {
			failures = 0
		}
		if failures++; !ok || failures == attempts || transient.wait > maxWait {
			return cmp.Or(ctx.Err(), err)
		}
		if err := cmp.Or(c.sitOut(ctx, transient.wait), pause(ctx, c.RetryDelay<<(failures-1))); err != nil {
			return err
		}
	}
}

// sitOut waits for as long as the hub asked, and says so.
func (c *Client) sitOut(ctx context.Context, wait time.Duration) error {
	total := int64(wait / time.Second)
	for done := range total {
		if err := pause(ctx, time.Second); err != nil {
			return err
		}
		if c.Progress != nil {
			c.Progress(fmt.Sprintf("waiting %v, as the hub asks", wait), done+1, total)
		}
	}
	return nil
}

// escapedRevision is what requests name: the commit, once that is settled.
func (r *repository) escapedRevision() string {
	if r.settled {
		return r.commit
	}
	return url.PathEscape(r.revision)
}

func (r *repository) address(file string) string {
	return r.Endpoint + "/" + r.id + "/resolve/" + r.escapedRevision() + (&url.URL{Path: "/" + file}).EscapedPath()
}

// send makes one request. Large files redirect to a content network, which must not get the
// token. A HEAD stops before such a redirect, since that is what carries the file's hash.
func (c *Client) send(ctx context.Context, method, address string, from int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil || request.URL.Host == "" {
		return nil, fmt.Errorf("HF_ENDPOINT %q is no address such as https://huggingface.co", c.Endpoint)
	}
	request.Header.Set("User-Agent", "seam")
	request.Header.Set("Accept-Encoding", "identity")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	client := &http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		elsewhere := next.URL.Host != request.URL.Host || next.URL.Scheme != request.URL.Scheme
		if elsewhere {
			next.Header.Del("Authorization")
		}
		if len(earlier) == maxRedirects || method == http.MethodHead && next.Response.Header.Get("X-Linked-Etag") != "" {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, transientError{error: fmt.Errorf("cannot reach %s: %w", request.URL.Host, failed.Err)}
	}
	return response, err
}

// remoteFile is what the hub says of a file.
type remoteFile struct {
	name   string
	commit string // empty if the server names none
	hash   string // SHA-256 of a large file, Git's SHA-1 of a small one; empty if unknown
	key    string // the blob's name
	size   int64  // negative if unknown
	absent bool   // the hub itself, and no proxy before it, says that there is no such file
}

var (
	contentHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	blobName    = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
)

// describe asks the hub about a file. The commit may be known even where the file is absent.
func (r *repository) describe(ctx context.Context, file string) (f remoteFile, err error) {
	attempts, patience := maxAttempts, r.Patience
	if !r.settled && r.knows(file) { // the cache will do, so do not keep the user waiting
		attempts, patience = 1, min(patience, cmp.Or(r.refreshPatience, defaultRefreshPatience))
	}
	err = r.retry(ctx, attempts, func() error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		response, err := r.send(ctx, http.MethodHead, r.address(file), 0)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		f = describedBy(response, file)
		return r.refusal(response)
	})
	// A login page in the hub's place must not enter a snapshot that others trust.
	if err == nil && f.commit == "" && commitHash.MatchString(r.commit) {
		err = errors.New("the answer names no commit, so it is not the hub's: check HF_ENDPOINT and your proxy")
	}
	return f, err
}

func describedBy(response *http.Response, file string) remoteFile {
	header, f := response.Header, remoteFile{name: file, size: -1}
	f.absent = header.Get("X-Error-Code") == "EntryNotFound"
	for hop := response; hop != nil && f.commit == ""; hop = hop.Request.Response {
		f.commit = commitHash.FindString(hop.Header.Get("X-Repo-Commit"))
	}
	if size, err := strconv.ParseInt(header.Get("X-Linked-Size"), 10, 64); err == nil {
		f.size = size
	} else if response.StatusCode == http.StatusOK {
		f.size = response.ContentLength
	}
	tag := strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("Etag")), "W/"), `"`)
	f.hash = contentHash.FindString(tag)
	if f.key = f.hash; f.commit != "" {
		f.key = blobName.FindString(tag)
	}
	f.key = cmp.Or(f.key, fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, file, f.commit, tag, header.Get("Last-Modified"), f.size))))
	return f
}
