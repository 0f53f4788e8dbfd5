package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/seam/seam/internal/system/atomicfile"
)

// errAbsent says that the repository has no such file.
var errAbsent = errors.New("the repository has no such file")

var errNoRevision = errors.New("the repository has no revision")

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// repository is one model's folder in the cache:
//
//	refs/REVISION           the commit that a branch or a tag was last seen at
//	blobs/HASH              contents
//	snapshots/COMMIT/FILE   links to blobs
//	.no_exist/COMMIT/FILE   marks the files that a commit lacks
type repository struct {
	*Client
	id, revision string
	dir          string
	skipWeights  bool

	// commit is what revision stands for. Once settled, every file comes from that commit.
	commit  string
	settled bool
	// offline, once set, says why only the cache is used.
	offline error
	// unusable says why a folder that has a config.json was passed over.
	unusable error
}

func newRepository(c *Client, id, revision string) *repository {
	r := &repository{Client: c, id: id, revision: revision, commit: revision}
	r.dir = filepath.Join(c.CacheDir, "models--"+strings.ReplaceAll(id, "/", "--"))
	if known, err := os.ReadFile(r.refPath()); err == nil && commitHash.Match(known) {
		r.commit = string(known)
	}
	if c.Offline {
		r.offline = errors.New("HF_HUB_OFFLINE is set, or TRANSFORMERS_OFFLINE")
	}
	r.settled = commitHash.MatchString(revision)
	return r
}

func (r *repository) refPath() string {
	return filepath.Join(r.dir, "refs", filepath.FromSlash(r.revision))
}

func (r *repository) snapshotPath(file string) string {
	return filepath.Join(r.dir, "snapshots", r.commit, filepath.FromSlash(file))
}

func (r *repository) absencePath(file string) string {
	return filepath.Join(r.dir, ".no_exist", r.commit, filepath.FromSlash(file))
}

// knows reports whether the cache has a file, or knows that there is none.
func (r *repository) knows(file string) bool {
	return isFile(r.snapshotPath(file)) || isFile(r.absencePath(file))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func writeSmall(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, []byte(text))
}

// recordRevision runs only once all files have arrived, so that a download that was cut off
// leaves the older snapshot in use.
func (r *repository) recordRevision() {
	if known, _ := os.ReadFile(r.refPath()); r.commit != r.revision && string(known) != r.commit {
		_ = writeSmall(r.refPath(), r.commit) // a cache that is read-only still serves
	}
}

// cacheTag asks backup programs to pass over a folder (bford.info/cachedir).
const cacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n# This folder holds downloads from Hugging Face.\n"

func (r *repository) tagCache() {
	if tag := filepath.Join(r.CacheDir, "CACHEDIR.TAG"); !isFile(tag) {
		_ = writeSmall(tag, cacheTag) // nothing here reads it
	}
}

func isInside(name string) bool {
	return fs.ValidPath(name) && filepath.IsLocal(name) && !strings.Contains(name, `\`)
}

// A need says what the absence of a file would mean.
type need int

const (
	// optional files are not asked for again once the hub has said that a commit lacks them.
	optional need = iota
	required
)

// get makes sure that the snapshot has a file. It fails with errAbsent if there is none.
func (r *repository) get(ctx context.Context, file string, need need) error {
	if !isInside(file) {
		return fmt.Errorf("%q is no path inside a repository", file)
	}
	if r.settled || r.offline != nil {
		switch cached, err := os.Stat(r.snapshotPath(file)); {
		case err == nil && !cached.IsDir():
			return nil
		case err == nil || r.offline != nil || need == optional && isFile(r.absencePath(file)):
			return fmt.Errorf("%s: %w", file, errAbsent)
		}
	}
	remote, err := r.describe(ctx, file)
	if ctx.Err() == nil && r.cacheStandsIn(file, remote, err) {
		r.offline = err
		return r.get(ctx, file, need)
	}
	if remote.commit != "" && !r.settled {
		r.commit, r.settled = remote.commit, true
	}
	// Other clients believe the mark for ever, so it takes the hub's own word.
	if remote.absent && remote.commit == r.commit && need == optional {
		_ = writeSmall(r.absencePath(file), "") // it only saves a request next time
	}
	if err == nil {
		err = r.store(ctx, remote)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// cacheStandsIn reports whether to go on with the commit last seen, after a first question that
// ended in err. Only the hub's word that a file or a revision is gone outweighs the cache.
func (r *repository) cacheStandsIn(file string, remote remoteFile, err error) bool {
	if _, unreachable := errors.AsType[transientError](err); r.settled || err == nil || unreachable {
		return !r.settled && unreachable
	}
	if errors.Is(err, errAbsent) {
		return !remote.absent && isFile(r.snapshotPath(file))
	}
	return !errors.Is(err, errNoRevision) && r.knows(file)
}

// store downloads a file unless its contents are there, and links it into the snapshot.
func (r *repository) store(ctx context.Context, f remoteFile) error {
	link, blob := r.snapshotPath(f.name), filepath.Join(r.dir, "blobs", f.key)
	if isFile(r.absencePath(f.name)) {
		_ = os.Remove(r.absencePath(f.name)) // it is false, and other clients look there first
	}
	if r.settled && isFile(link) {
		return nil
	}
	unlock, err := lock(ctx, filepath.Join(r.CacheDir, ".locks", filepath.Base(r.dir), f.key+".lock"))
	if err != nil {
		return fmt.Errorf("%w: set HF_HOME to a folder that can be written", err)
	}
	defer unlock()
	if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o777), os.MkdirAll(filepath.Dir(blob), 0o777)); err != nil {
		return err
	}
	if r.tagCache(); r.settled && isFile(link) {
		return nil // the process that held the lock has fetched it
	}
	if !isFile(blob) {
		if err := r.download(ctx, f, blob); err != nil {
			return err
		}
		if r.noLinks {
			return os.Rename(blob, link)
		}
	}
	return linkTo(blob, link)
}

// linkTo prefers a relative symbolic link. Windows often allows none, and some file systems
// allow no link at all.
func linkTo(blob, link string) error {
	relative, err := filepath.Rel(filepath.Dir(link), blob)
	if err != nil {
		return err
	}
	if target, _ := os.Readlink(link); target == relative {
		return nil
	}
	_ = os.Remove(link) // one whose blob was deleted or replaced
	if os.Symlink(relative, link) == nil || os.Link(blob, link) == nil {
		return nil
	}
	return os.Rename(blob, link)
}

// lock waits until no other process is downloading the same contents.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() }
	for heldElsewhere(f) {
		if err := pause(ctx, lockPoll); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}
