package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/seam/seam/frontend/internal/arch"
)

// reportedBytes is the size from which a download reports its progress.
const reportedBytes = 1 << 20

var errWrongHash = errors.New("what arrived does not match the hash that the hub states, and was discarded: try again, or check HF_ENDPOINT")

// download fills blob, by way of a partial file that a later run can resume.
func (r *repository) download(ctx context.Context, f remoteFile, blob string) error {
	partial := blob + ".incomplete"
	err := r.fill(ctx, f, partial)
	if errors.Is(err, errWrongHash) { // the part that was resumed may have been the damaged one
		err = r.fill(ctx, f, partial)
	}
	if err != nil {
		return err
	}
	return os.Rename(partial, blob)
}

func (r *repository) fill(ctx context.Context, f remoteFile, partial string) error {
	out, err := os.OpenFile(partial, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return err
	}
	t := &transfer{repository: r, remoteFile: f, out: out}
	if isGGUF(f.name) && !r.skipWeights {
		t.vetAt = firstVetBytes
	}
	if t.done, err = out.Seek(0, io.SeekEnd); err == nil {
		t.furthest = t.done
		err = r.retry(ctx, maxAttempts, func() error { return t.resume(ctx) })
	}
	if err == nil {
		err = t.verify()
	}
	err = errors.Join(err, out.Close())
	switch _, interrupted := errors.AsType[transientError](err); {
	case errors.Is(err, errWrongHash) || t.unusable || err != nil && t.done == 0:
		_ = os.Remove(partial)
	case interrupted:
		return fmt.Errorf("%w; the same command resumes from the %d bytes that have arrived", err, t.done)
	}
	return err
}

// transfer is the download of one file.
type transfer struct {
	*repository
	remoteFile
	out            *os.File
	done, furthest int64
	// vetAt, unless 0, is the length at which to ask again whether the file is of any use.
	vetAt    int64
	unusable bool
}

// A GGUF file names its architecture first, and its weights' types after a vocabulary of some megabytes.
const firstVetBytes, lastVetBytes = 4 << 10, 64 << 20

// vet ends the download of a GGUF file as soon as its start shows that Seam would refuse it.
func (t *transfer) vet() error {
	for t.vetAt > 0 && t.done >= t.vetAt {
		head := make([]byte, t.vetAt)
		if _, err := t.out.ReadAt(head, 0); err != nil {
			return err
		}
		whole, err := arch.GGUF.CheckHead(head)
		if t.unusable = err != nil; t.unusable {
			return err
		}
		if t.vetAt *= 2; whole || t.vetAt > lastVetBytes {
			t.vetAt = 0
		}
	}
	return nil
}

// resume makes one request for what is missing.
func (t *transfer) resume(ctx context.Context) error {
	if t.size >= 0 && t.done >= t.size {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(t.Patience, func() { cancel(fmt.Errorf("the server sent nothing for %v", t.Patience)) })
	defer silence.Stop()
	response, err := t.send(ctx, http.MethodGet, t.address(t.name), t.done)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return errors.Join(t.restart(), transientError{error: errors.New("the server cannot resume")})
	}
	if err := t.refusal(response); err != nil {
		return err
	}
	if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.done)) {
		if err := t.restart(); err != nil {
			return err
		}
	}
	return t.receive(response.Body, silence)
}

func (t *transfer) restart() error {
	t.done = 0
	return t.out.Truncate(0)
}

func (t *transfer) receive(body io.Reader, silence *time.Timer) error {
	buffer := make([]byte, 1<<18)
	for {
		n, err := body.Read(buffer)
		silence.Reset(t.Patience)
		if _, err := t.out.WriteAt(buffer[:n], t.done); err != nil {
			return fmt.Errorf("%w: make room, or set HF_HOME to another disk", err)
		}
		if t.done += int64(n); t.Progress != nil && (t.size < 0 || t.size >= reportedBytes) {
			t.Progress("downloading "+path.Base(t.name), t.done, t.size)
		}
		if err := t.vet(); err != nil {
			return err
		}
		switch {
		case t.size >= 0 && t.done >= t.size, t.size < 0 && err == io.EOF:
			return nil
		case err != nil:
			progressed := t.done > t.furthest
			t.furthest = max(t.furthest, t.done)
			return transientError{error: fmt.Errorf("the download broke off: %w", err), progressed: progressed}
		}
	}
}

// verify checks the whole file, and makes sure that it is on the disk.
func (t *transfer) verify() error {
	if t.size >= 0 && t.done != t.size {
		return errWrongHash
	}
	if t.hash != "" {
		digest := sha256.New()
		if len(t.hash) == 2*sha1.Size {
			digest = sha1.New()
			_, _ = fmt.Fprintf(digest, "blob %d\x00", t.done)
		}
		if _, err := io.Copy(digest, io.NewSectionReader(t.out, 0, t.done)); err != nil {
			return err
		}
		if hex.EncodeToString(digest.Sum(nil)) != t.hash {
			return errWrongHash
		}
	}
	return t.out.Sync()
}
