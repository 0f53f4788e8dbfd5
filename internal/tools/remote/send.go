package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// request sends the files, and then the command line.
func (j *Job) request(ctx context.Context, moved <-chan struct{}) error {
	f, sizes := j.Files, map[string]int64{}
	var done, total int64
	for name, local := range f.sources {
		info, err := os.Stat(local)
		if err != nil {
			return err
		}
		sizes[name], total = info.Size(), total+info.Size()
	}
	advance := func(bytes int64) {
		done += bytes
		j.Progress("Copying to "+j.Address.String(), done, total)
	}
	for _, name := range slices.Sorted(maps.Keys(f.sources)) {
		if err := j.sendFile(ctx, request{Path: name}, sizes[name], moved, advance); err != nil {
			return err
		}
	}
	s := &start{Dir: f.mirror("."), Folders: f.folders, Returns: f.returns}
	for _, arg := range j.Args {
		s.Args = append(s.Args, strings.ReplaceAll(arg, rootMark, path.Join(j.folder, filesFolder)))
	}
	for _, dir := range f.libraryDirs {
		if !path.IsAbs(dir) {
			dir = path.Join(j.folder, dir)
		}
		s.LibraryDirs = append(s.LibraryDirs, dir)
	}
	return j.requests.send(request{Start: s}, nil)
}

func (j *Job) sendFile(ctx context.Context, r request, size int64, moved <-chan struct{}, advance func(bytes int64)) (err error) {
	local := j.Files.sources[r.Path]
	if j.Address.program == "ssh" {
		r.Size = size
		return j.requests.send(r, func(w io.Writer) error { return copyFile(w, local, size, advance) })
	}
	defer advance(size)
	if r.Pushed = size > chunkBytes; r.Pushed {
		err = j.push(ctx, local, pushedFile)
	} else {
		r.Data, err = os.ReadFile(local)
	}
	if err == nil {
		err = j.requests.send(r, nil)
	}
	if err != nil || !r.Pushed {
		return err
	}
	select {
	case <-moved:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func copyFile(w io.Writer, local string, size int64, advance func(bytes int64)) error {
	f, err := os.Open(local)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_, err = io.CopyN(writerFunc(func(p []byte) error {
		advance(int64(len(p)))
		_, err := w.Write(p)
		return err
	}), f, size)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was copied", local)
	}
	return err
}

// push copies with adb, whose shell is slow, and on Windows takes its input for text.
func (j *Job) push(ctx context.Context, local, name string) error {
	source, err := filepath.EvalSymlinks(local)
	if err != nil {
		return err
	}
	push := j.Address.adb(ctx, "push", j.Files.absolute(source), path.Join(j.folder, name))
	push.WaitDelay = time.Second
	if said, err := push.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot copy %s (%s): %s, and that it has room", local, cmp.Or(string(bytes.TrimSpace(said)), err.Error()), j.Address.advice())
	}
	return nil
}
