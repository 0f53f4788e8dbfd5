package remote

import (
	"encoding/json"
	"io"
	"sync"
	"time"
)

const (
	// AgentCommand is the argument with which the command calls Serve.
	AgentCommand = "remote-agent"
	// protocol changes whenever the messages do.
	protocol = 1

	// The device's scratch folder, and what it holds.
	folderPrefix  = "seam-remote."
	programFile   = "seam"
	pushedFile    = "pushed"
	filesFolder   = "files"
	libraryFolder = "lib"
	scratchFolder = "tmp"

	greeting = "seam-remote "
	received = "seam-remote-received"

	beat       = 2 * time.Second
	chunkBytes = 256 << 10
)

// script is one line without a single quote or a backslash inside, so that any login shell passes
// it on. It reads a folder, the program's size and bytes, and a last line. Some systems' head reads ahead,
// so nothing follows the bytes until the script has answered.
const script = `sh -c 'read -r base || exit 1; ` +
	`[ -n "$base" ] || for base in "$TMPDIR" /data/local/tmp /var/tmp /tmp; do [ -d "$base" ] && [ -w "$base" ] && break; done; ` +
	`cd -- "$base" && folder=$(mktemp -d "$PWD/` + folderPrefix + `XXXXXX") && cd "$folder" || exit 1; ` +
	`tidy() { cd /; rm -rf "$folder"; kill -9 $! 2>/dev/null; }; trap tidy EXIT; trap "exit 1" HUP INT TERM PIPE; ` +
	`while kill -0 $$ 2>/dev/null && echo; do sleep 2 >/dev/null 2>&1; done >&2 & ` +
	`system=$(uname -s); [ -x /system/bin/getprop ] && system=android; ` +
	`echo; echo "` + greeting + `$system $(uname -m) $folder"; ` +
	`read -r size || exit 1; [ "$size" = 0 ] || head -c "$size" >` + programFile + ` || exit 1; ` +
	`echo ` + received + `; read -r go && chmod 700 ` + programFile + ` && ./` + programFile + ` ` + AgentCommand + `'`

// request is a line from this side. It is a file if it has a Path, which is relative to the scratch folder.
type request struct {
	Path string `json:",omitempty"`
	// The file holds Data, or the Size bytes that follow the line, or what adb has pushed.
	Data   []byte `json:",omitempty"`
	Size   int64  `json:",omitempty"`
	Pushed bool   `json:",omitempty"`

	Start *start `json:",omitempty"`
}

// start is the last request.
type start struct {
	Args []string
	Dir  string
	// Folders are made first.
	Folders     []string
	LibraryDirs []string
	Returns     []wanted
}

// wanted describes the files that go back: those in Dir whose names match Pattern.
type wanted struct{ Dir, Pattern string }

// reply is a line from the agent. Replies are text throughout, since adb on Windows changes line ends.
type reply struct {
	Kind replyKind
	// Number is the protocol of a hello, the index of what was wanted for a file, or an exit status.
	Number int `json:",omitempty"`
	// Text is the version of a hello, the name of a file, or a failure.
	Text string `json:",omitempty"`
	Data []byte `json:",omitempty"`
}

type replyKind string

const (
	hello   replyKind = "hello"
	stored  replyKind = "stored" // a pushed file has been moved
	stdout  replyKind = "stdout"
	stderr  replyKind = "stderr"
	file    replyKind = "file" // the pieces that follow are its contents
	piece   replyKind = "piece"
	exit    replyKind = "exit"
	failure replyKind = "failure"
)

// sender writes whole messages from several goroutines.
type sender struct {
	mu sync.Mutex
	w  io.Writer
}

// send writes a message, and then whatever raw does.
func (s *sender) send(message any, raw func(io.Writer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := json.NewEncoder(s.w).Encode(message); err != nil || raw == nil {
		return err
	}
	return raw(s.w)
}

// writerFunc is an io.Writer that takes all of each write, or fails.
type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) {
	if err := w(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
