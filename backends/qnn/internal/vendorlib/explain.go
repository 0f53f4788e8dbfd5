package vendorlib

import (
	"regexp"
	"strings"

	"github.com/seam/seam/backends/qnn/internal/ort"
)

// Failure is a failure of Qualcomm's runtime, in words.
type Failure struct {
	Cause, Remedy string
	// Said is what tells the cause in the runtime's log or Message, which is its own error.
	Said, Message string
	// Setup says that no graph would have fared better.
	Setup bool
	// Wrong says that the graph compiles and runs, and gives wrong values.
	Wrong bool
}

func (f *Failure) Error() string { return f.Evidence() + "; " + f.Remedy }

// Evidence is the cause, with the runtime's words for it.
func (f *Failure) Evidence() string {
	if f.Said == "" {
		return f.Cause
	}
	return f.Cause + " (Qualcomm's runtime says: " + f.Said + ")"
}

// Crashed is the failure of a process that ended without an answer.
func Crashed() *Failure { return &Failure{Cause: "Qualcomm's compiler crashes", Remedy: isolate} }

const isolate = "compile with ‹prepare›, which finds the node and moves it to the CPU"

// knownFailures are tried in order against the log and then the message: many causes end in one
// message, the last here.
var knownFailures = []struct {
	pattern *regexp.Regexp
	Failure
}{
	{regexp.MustCompile(`(?i)unable to load backend|failed to load.*(lib|dll)`),
		Failure{Cause: "the HTP backend does not load", Remedy: install(), Setup: true}},
	{regexp.MustCompile(`(?i)failed to create device|SetupBackend failed|QNN_DEVICE_ERROR`),
		Failure{Cause: "the runtime cannot set up this SoC", Remedy: "check the target's soc_model, or " + install(), Setup: true}},
	{regexp.MustCompile(`(?i)context from binary|failed to load.*context`),
		Failure{Cause: "the prepared context does not load", Remedy: "compile again with ‹prepare› and this version of the runtime"}},
	{regexp.MustCompile(`\b1002\b|MEM_ALLOC`),
		Failure{Cause: "the compiler cannot finish the graph, for want of memory or of a kernel for one of its shapes", Remedy: isolate}},
	{regexp.MustCompile(`\b(1003|1007|1011)\b|SSR`),
		Failure{Cause: "the NPU was restarted or did not answer", Remedy: "load the model again"}},
	{regexp.MustCompile(`\b3110\b|NHWC format`),
		Failure{Cause: "the validator refuses a node", Remedy: isolate}},
	{regexp.MustCompile(`fallback to CPU EP has been explicitly disabled`),
		Failure{Cause: "the provider leaves a node to the CPU", Remedy: isolate}},
}

// Explain restates the error of the call that has just failed.
func Explain(err error) *Failure {
	f := explain(append(ort.TakeLog(), err.Error()))
	f.Message = err.Error()
	return f
}

// WithLog restates a failure in another process, given that process's log.
func (f *Failure) WithLog(log []string) *Failure { return explain(append(log, f.Message)) }

func explain(lines []string) *Failure {
	for _, known := range knownFailures {
		for _, line := range lines {
			if known.pattern.MatchString(line) {
				known.Said = tidy(line)
				return &known.Failure
			}
		}
	}
	return &Failure{Cause: "the runtime failed", Remedy: isolate + ", or use the native engine", Said: tidy(lines[len(lines)-1])}
}

var sourceLocation = regexp.MustCompile(`\S+\.(cc|cpp|h):\d+\s*`)

func tidy(line string) string {
	const most = 240
	line = strings.Join(strings.Fields(sourceLocation.ReplaceAllString(line, "")), " ")
	if len(line) > most {
		line = "..." + strings.ToValidUTF8(line[len(line)-most:], "")
	}
	return strings.TrimSuffix(line, ".")
}
