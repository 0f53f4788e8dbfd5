//go:build unix

package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/demo/tinyllm"
	"github.com/seam/seam/internal/demo/tinynet"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/system/atomicfile"
)

// standInADB has one device, PHONE, which is this machine with $DEVICE as its temporary folder. As the real
// one does, it joins a shell command's words, and pushes a link as a link. After a reply that holds
// $LOSE_AT, the connection ends, or with $STALL it stays open and silent.
const standInADB = `#!/bin/sh
if [ "$1" = -s ]; then
	[ "$2" = PHONE ] || { echo "adb: device '$2' not found" >&2; exit 1; }
	shift 2
fi
echo "$*" >>"$DEVICE.log"
verb=$1; shift
if [ "$verb" = push ]; then
	[ -z "$LOSE_PUSH" ] || { echo "adb: error: failed to read copy response" >&2; exit 1; }
	exec cp -P "$1" "$2"
fi
cd / && export TMPDIR="$DEVICE"
echo "Welcome"
[ -n "$LOSE_AT" ] || exec sh -c "$*"
exec 3<&0
sh -c "$*" <&3 2>/dev/null | while IFS= read -r line; do
	printf '%s\r\n' "$line"
	case $line in *"$LOSE_AT"*)
		[ -n "$STALL" ] || { echo "adb: device offline" >&2; kill $$; exit; }
		exec cat >/dev/null
	esac
done &
wait
exec sleep 600
`

type phone struct {
	*testing.T
	dir, device, scratch, bin string
}

func newPhone(t *testing.T) phone {
	t.Parallel()
	p := phone{t, t.TempDir(), filepath.Join(t.TempDir(), "a device"), t.TempDir(), t.TempDir()}
	require.NoError(t, os.Mkdir(p.device, 0o700))
	syscall.ForkLock.RLock() // a process that is forked meanwhile would keep the script busy
	err := os.WriteFile(filepath.Join(p.bin, "adb"), []byte(standInADB), 0o700)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	p.write("finder.onnx", tinynet.ONNX)
	p.write("tiny.gguf", tinyllm.GGUF)
	require.NoError(t, atomicfile.Write(p.path("picture.npy"), func(w io.Writer) error { return tensorfile.WriteNPY(w, tinynet.Picture()) }))
	return p
}

func (p phone) path(name string) string { return filepath.Join(p.dir, name) }

func (p phone) write(name string, data []byte) {
	require.NoError(p, os.MkdirAll(filepath.Dir(p.path(name)), 0o700))
	require.NoError(p, os.WriteFile(p.path(name), data, 0o600))
}

func (p phone) read(name string) string {
	data, err := os.ReadFile(p.path(name))
	require.NoError(p, err)
	return string(data)
}

func (p phone) command(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command("seam", args...)
	cmd.Dir = p.dir
	cmd.Env = append(append(cmd.Environ(), "PATH="+p.bin+":"+os.Getenv("PATH"), "DEVICE="+p.device, "TMPDIR="+p.scratch), env...)
	return cmd
}

// seam runs the command, which must end with the status and leave nothing on either side.
func (p phone) seam(status int, env []string, args ...string) (stdout, stderr string) {
	p.Helper()
	var out, remarks bytes.Buffer
	cmd := p.command(env, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("What is a seam?"), &out, &remarks
	_ = cmd.Run()
	require.Equal(p, status, cmd.ProcessState.ExitCode(), remarks.String())
	p.requireTidy()
	return out.String(), remarks.String()
}

func (p phone) requireTidy() {
	p.Helper()
	require.EventuallyWithT(p, func(c *assert.CollectT) {
		for _, dir := range []string{p.device, p.scratch} {
			left, _ := os.ReadDir(dir)
			assert.Empty(c, left)
		}
	}, time.Minute, 20*time.Millisecond)
}

// hostile would make a file, or split in two, if a shell read it.
const hostile = "-a b'\"$(touch pwned)`touch pwned`;*\\é"

func TestRemoteRunGivesTheLocalResults(t *testing.T) {
	p := newPhone(t)
	require.NoError(t, os.Rename(p.path("picture.npy"), p.path(hostile+".npy")))
	p.write("out/output_7.npy", nil)
	for _, dir := range []string{"out", p.path(hostile)} {
		run := []string{"run", "finder.onnx", "--target", "sm8650", "--input=picture=" + hostile + ".npy", "--output-dir=" + dir, "--json"}
		there, _ := p.seam(0, nil, append(run, "--remote", "adb:PHONE")...)
		heat := filepath.Join(filepath.Base(dir), "output_0.npy")
		returned := p.read(heat)
		assert.NoFileExists(t, p.path("out/output_7.npy"))
		here, _ := p.seam(0, nil, run...)
		assert.Equal(t, here, there)
		assert.Equal(t, p.read(heat), returned)
	}
	log, err := os.ReadFile(p.device + ".log")
	require.NoError(t, err)
	assert.NotContains(t, string(log), "pwned", "the user's text reached a shell")
}

func TestRemotePromptsStayText(t *testing.T) {
	p := newPhone(t)
	p.seam(0, nil, "compile", "tiny.gguf", "--target", "cpu", "-o", "real.seam")
	require.NoError(t, os.Symlink("real.seam", p.path("tiny.seam")))
	run := []string{"run", "tiny.seam", "--draft", "tiny.seam", "--max-tokens", "6", "--logits", "logits.npy", "--prompt=" + hostile + "\n$HOME"}
	here, _ := p.seam(0, nil, run...)
	logits := p.read("logits.npy")
	require.NoError(t, os.Remove(p.path("logits.npy")))
	there, remarks := p.seam(0, nil, append(run, "--remote", "adb")...)
	assert.Equal(t, here, there)
	assert.Equal(t, logits, p.read("logits.npy"))
	assert.Contains(t, remarks, "measured on adb:")
	log, err := os.ReadFile(p.device + ".log")
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(log), "real.seam"), "a file that is named twice is copied once")

	ask := []string{"run", "tiny.seam", "--prompt-file", "-", "--system", strings.Repeat("Be brief. ", 8), "--max-tokens", "2", "--cache-file", "kv", "--json", "--remote", "adb"}
	first, _ := p.seam(0, nil, ask...)
	second, _ := p.seam(0, nil, ask...)
	assert.Contains(t, first, `"cached_tokens": 0`)
	assert.NotContains(t, second, `"cached_tokens": 0`)
	info, err := os.Stat(p.path("kv"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestRemoteVerifyAndBench(t *testing.T) {
	p := newPhone(t)
	p.seam(0, nil, "compile", "finder.onnx", "--target", "sm8650", "-o", "finder.seam")
	p.write("samples/deep/one.npy", []byte(p.read("picture.npy")))
	p.write("task/labels.jsonl", []byte(`{"input": "../picture.npy", "label": 0}`))
	verify := []string{"verify", "finder.seam", "--against", "finder.onnx", "--data", "samples", "--task", "task/labels.jsonl", "--min-sqnr", "300"}
	here, missed := p.seam(exitGate, nil, verify...)
	there, missedThere := p.seam(exitGate, nil, append(verify, "--remote", "adb")...)
	assert.Equal(t, strings.Replace(here, "on this machine", "on adb", 1), there)
	assert.Equal(t, missed, missedThere)

	timed, _ := p.seam(0, nil, "bench", p.path("finder.seam"), "--duration", "0", "--runs", "1", "--remote", "adb")
	assert.Contains(t, timed, "measured on adb: the median of 1 run")
	_, missing := p.seam(exitBadInput, []string{"SEAM_QNN_PATH=" + p.bin}, "bench", "finder.seam", "--engine", "qnn", "--remote", "adb")
	assert.Contains(t, missing, "--remote-libs copies")
	_, refusal := p.seam(exitBadInput, nil, "run", p.path("finder.seam"), "--input", p.path("tiny.gguf"), "--remote", "adb")
	assert.Contains(t, refusal, "seam: "+p.path("tiny.gguf")+" is neither a tensor nor a picture")
}

func TestADeviceThatVanishesGivesOneErrorAndNoFile(t *testing.T) {
	for name, c := range map[string]struct {
		env  []string
		want string
	}{
		"during a push":      {[]string{"LOSE_PUSH=1"}, "failed to read copy response"},
		"before it runs":     {[]string{`LOSE_AT="hello"`}, "lost adb before the command had ended"},
		"amid a file":        {[]string{`LOSE_AT="piece"`}, "(adb: device offline)"},
		"silently amid file": {[]string{`LOSE_AT="piece"`, "STALL=1"}, "no answer for"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPhone(t)
			p.write("out/output_0.npy", []byte("older"))
			stdout, stderr := p.seam(exitBadInput, c.env,
				"run", "finder.onnx", "--input", "picture.npy", "--output-dir", "out", "--remote", "adb", "--remote-timeout", "5s")
			assert.Empty(t, stdout)
			assert.Contains(t, stderr, c.want)
			assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
			assert.Equal(t, "older", p.read("out/output_0.npy"))
			assert.Len(t, savedOutputs(p.path("out")), 1)
		})
	}
}

func TestTheDeviceTidiesUpHoweverThisSideEnds(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(s.String(), func(t *testing.T) {
			p := newPhone(t)
			cmd := p.command(nil, "bench", "finder.onnx", "--threads", "1", "--duration", "10m", "--remote", "adb")
			require.NoError(t, cmd.Start())
			assert.Eventually(t, func() bool {
				running, _ := filepath.Glob(filepath.Join(p.device, "*", "tmp"))
				return running != nil
			}, time.Minute, 20*time.Millisecond)
			require.NoError(t, cmd.Process.Signal(s))
			require.Error(t, cmd.Wait())
			if s == syscall.SIGKILL {
				require.NoError(t, os.RemoveAll(p.scratch))
			}
			p.requireTidy()
		})
	}
}

func TestWhatALostDeviceKeptIsRemovedLater(t *testing.T) {
	p, longAgo := newPhone(t), time.Now().Add(-time.Hour)
	for _, name := range []string{"seam-remote.Old123", "seam-remote.New123", "seam-remote.notes"} {
		require.NoError(t, os.MkdirAll(p.path("work/"+name+"/files"), 0o700))
		if !strings.Contains(name, "New") {
			require.NoError(t, os.Chtimes(p.path("work/"+name), longAgo, longAgo))
		}
	}
	p.seam(0, nil, "run", "finder.onnx", "--input", "picture.npy", "--remote", "adb", "--remote-dir", p.path("work"))
	left, _ := filepath.Glob(p.path("work/*"))
	assert.Equal(t, []string{p.path("work/seam-remote.New123"), p.path("work/seam-remote.notes")}, left)
}

func TestRemoteRefusals(t *testing.T) {
	p := newPhone(t)
	p.write("selftest.yaml", []byte("id: mine"))
	p.write("other-build", []byte("#!/bin/sh\necho 'not executable: 64-bit ELF file' >&2"))
	for want, args := range map[string][]string{
		"write adb, adb:SERIAL or ssh:HOST":      {"--remote", "phone"},
		`"-oProxyCommand=x" is no name of a dev`: {"--remote", "ssh:-oProxyCommand=x"},
		`"-d" is no name of a device`:            {"--remote", "adb:-d"},
		"device 'OTHER' not found":               {"--remote", "adb:OTHER"},
		"--remote-libs applies only with":        {"--remote-libs", "."},
		"holds no lib*.so":                       {"--remote", "adb", "--remote-libs", "."},
		"--remote-seam absent is no file":        {"--remote", "adb", "--remote-seam", "absent"},
		"64-bit ELF file); name this version's":  {"--remote", "adb", "--remote-seam", "other-build"},
		"a folder to write in (--remote-dir)":    {"--remote", "adb", "--remote-dir", p.path(hostile)},
	} {
		_, stderr := p.seam(exitBadInput, nil, append([]string{"selftest", "-o", "new.yaml"}, args...)...)
		assert.Contains(t, stderr, want)
	}
	_, stderr := p.seam(exitBadInput, nil, "selftest")
	assert.Contains(t, stderr, "selftest.yaml was not written by selftest")

	require.NoError(t, os.WriteFile(filepath.Join(p.bin, "uname"), []byte("#!/bin/sh\n[ $1 = -s ] && echo Plan9 || echo aarch64"), 0o700))
	_, stderr = p.seam(exitBadInput, nil, "selftest", "-o", "new.yaml", "--remote", "adb")
	assert.Regexp(t, `there is no /.*/seam-plan9-arm64: .* --remote-seam`, stderr)
}
