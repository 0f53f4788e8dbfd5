package hf

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/vocab"
	"github.com/seam/seam/ir/model"
)

// tokenizerSettings is what the files beside tokenizer.json add to it.
type tokenizerSettings struct {
	BOS       namedToken           `json:"bos_token"`
	EOS       namedToken           `json:"eos_token"`
	Unknown   namedToken           `json:"unk_token"`
	Pad       namedToken           `json:"pad_token"`
	AddsBOS   bool                 `json:"add_bos_token"`
	AddsEOS   bool                 `json:"add_eos_token"`
	Added     map[int32]addedToken `json:"added_tokens_decoder"`
	Templates chatTemplates        `json:"chat_template"`
	MaxLength float64              `json:"model_max_length"`
	CutSide   string               `json:"truncation_side"`
	PadSide   string               `json:"padding_side"`

	ends    idList
	pairing *pairing
}

// namedToken is written as its spelling, or as an object with that as its content.
type namedToken string

func (n *namedToken) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return json.Unmarshal(text, (*string)(n))
	}
	var token addedToken
	err := json.Unmarshal(text, &token)
	*n = namedToken(token.Content)
	return err
}

// chatTemplates are written as one template, or as a list of named ones.
type chatTemplates struct{ chat, tools string }

func (c *chatTemplates) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, &c.chat)
	}
	var named []struct{ Name, Template string }
	err := json.Unmarshal(text, &named)
	for _, t := range named {
		switch t.Name {
		case "default":
			c.chat = t.Template
		case "tool_use":
			c.tools = t.Template
		}
	}
	return err
}

// idList is written as one id, or as a list.
type idList []int32

func (l *idList) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		text = []byte("[" + string(text) + "]")
	}
	var ids []int32
	err := json.Unmarshal(text, &ids)
	*l = append(*l, ids...)
	return err
}

func (f folder) readTokenizerSettings() (*tokenizerSettings, error) {
	s := &tokenizerSettings{}
	for _, name := range []string{"special_tokens_map.json", "chat_template.json", "tokenizer_config.json"} {
		if _, err := readJSON(f, name, s); err != nil {
			return nil, err
		}
	}
	var err error
	if s.pairing, err = f.readPairing(); err != nil {
		return nil, err
	}
	var generation struct {
		Ends idList `json:"eos_token_id"`
	}
	found, err := readJSON(f, "generation_config.json", &generation)
	if !found && err == nil {
		_, err = readJSON(f, configFile, &generation)
	}
	s.ends = generation.Ends
	return s, cmp.Or(err,
		f.readTemplate("chat_template.jinja", &s.Templates.chat),
		f.readTemplate("additional_chat_templates/tool_use.jinja", &s.Templates.tools))
}

func (f folder) readTemplate(name string, template *string) error {
	text, err := f.readText(name)
	if text != nil {
		*template = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return err
}

// withMarkers adds to the added tokens of tokenizer.json as transformers does: those that only
// tokenizer_config.json lists, and the words that it names as special tokens.
func (s *tokenizerSettings) withMarkers(added []addedToken, words map[string]int32) []addedToken {
	listed := map[string]bool{"": true}
	for _, a := range added {
		listed[a.Content] = true
	}
	add := func(a addedToken, id int32) {
		if a.ID = id; !listed[a.Content] && id != model.NoToken {
			added, listed[a.Content] = append(added, a), true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.Added)) {
		add(s.Added[id], id)
	}
	for _, name := range []namedToken{s.BOS, s.EOS, s.Unknown, s.Pad} {
		add(addedToken{Content: string(name), Special: true}, idOf(words, string(name)))
	}
	return added
}

func (s *tokenizerSettings) apply(t *model.Tokenizer, ids map[string]int32) {
	t.BOS, t.EOS, t.Pad = idOf(ids, string(s.BOS)), idOf(ids, string(s.EOS)), idOf(ids, string(s.Pad))
	if s.AddsBOS && t.Prefix == nil && t.BOS != model.NoToken {
		t.Prefix = []int32{t.BOS}
	}
	if s.AddsEOS && t.Suffix == nil && t.EOS != model.NoToken {
		t.Suffix = []int32{t.EOS}
	}
	t.Pair, t.CutsLeft, t.PadsLeft = s.pairing.layout(t), s.CutSide == "left", s.PadSide == "left"
	if s.MaxLength > 0 && s.MaxLength <= math.MaxInt32 { // transformers writes 1e30 for none
		t.MaxLength = int(s.MaxLength)
	}
	t.ChatTemplate, t.ToolTemplate = s.Templates.chat, s.Templates.tools
	vocab.FindEnds(t, s.ends...)
}
