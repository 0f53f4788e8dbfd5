package gguf

import (
	"strings"

	"github.com/seam/seam/frontend/internal/vocab"
)

// A preTokenizer is what a value of tokenizer.ggml.pre implies.
type preTokenizer struct {
	patterns   []string // each cuts the pieces that the one before it left
	wholeWords bool
	addsBOS    bool // unless the file says otherwise
}

// Parts of the patterns below.
const (
	contraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	lead        = `[^\r\n\p{L}\p{N}]?`
	word        = lead + `\p{L}+`
	symbols     = ` ?[^\s\p{L}\p{N}]+`
	spaces      = `\s*[\r\n]+|\s+(?!\S)|\s+`
	upper       = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower       = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	digit       = `\p{N}`
	digits      = `\p{N}{1,3}`
	ideographs  = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
	bloomWords  = ` ?[^(\s|.,!?…。，、।۔،)]+`
)

func anyOf(alternatives ...string) string { return strings.Join(alternatives, "|") }

// llamaWords is the pattern of Llama 3 and its many relatives, which differ in their numbers.
func llamaWords(number string) string {
	return anyOf(contraction, word, number, symbols+`[\r\n]*`, spaces)
}

// casedWords also cuts where the letter case changes.
func casedWords(ending, number string) string {
	return anyOf(lead+upper+"*"+lower+"+"+ending, lead+upper+"+"+lower+"*"+ending, number, symbols+`[\r\n/]*`, spaces)
}

func cutBy(patterns ...string) preTokenizer { return preTokenizer{patterns: patterns} }

// preTokenizers are keyed by the names that llama.cpp's converter writes.
var preTokenizers = byEachName(map[string]preTokenizer{
	"default": cutBy(`[\p{P}$+<=>^~|]+`, vocab.GPT2Words, `\p{N}+`, `[0-9]{3}`),

	"gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat mellum a.x-4.0 roberta-bpe": cutBy(vocab.GPT2Words),
	"jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code modern-bert":                      cutBy(vocab.GPT2Words),

	"smollm starcoder refact command-r codeshell exaone minerva-7b mellum2": cutBy(digit, vocab.GPT2Words),

	"llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano": {patterns: []string{llamaWords(digits)}, wholeWords: true, addsBOS: true},
	"glm4 glm5":                  {patterns: []string{llamaWords(digits)}, wholeWords: true},
	"minicpm5":                   {patterns: []string{digits, llamaWords(`\p{N}+`)}, wholeWords: true},
	"dbrx smaug-bpe chatglm-bpe": cutBy(llamaWords(digits)),

	"qwen2 deepseek-r1-qwen stablelm2 megrez kormo f2llmv2 hunyuan solar-open grok-2 domyn-edge": cutBy(llamaWords(digit)),

	"qwen35":                           cutBy(anyOf(contraction, lead+`[\p{L}\p{M}]+`, digit, ` ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*`, spaces)),
	"ufakzeka":                         cutBy(anyOf(word, digit, symbols+`[\r\n]*`, spaces)),
	"laguna":                           cutBy(`[^\n]+|\n+`, llamaWords(digit)),
	"bailingmoe bailingmoe2 llada-moe": cutBy(llamaWords(digit)),
	"k2-horizon":                       cutBy(anyOf(contraction, lead+"[\\p{L}\\p{M}\u200c\u200d]+", digits, symbols+`[\r\n]*`, spaces)),
	"seed-coder":                       cutBy(anyOf(contraction, word, digit, symbols, spaces)),

	"tekken pixtral nemotron-3.5-embed":       {patterns: []string{casedWords("", digit)}, wholeWords: true, addsBOS: true},
	"inkling2 granite-embed-multi-97m":        {patterns: []string{casedWords(contraction+"?", digits)}, wholeWords: true},
	"gpt-4o llama4 kanana2 talkie minimax-m2": cutBy(casedWords(contraction+"?", digits)),

	"falcon":                       cutBy("[\\p{P}$+<=>^~|`]+", vocab.GPT2Words, `[0-9]{3}`),
	"bloom poro-chat gpt3-finnish": cutBy(bloomWords),
	"viking":                       cutBy(bloomWords, digit),

	"deepseek-coder": cutBy(`[\r\n]`, `\s?\p{L}+`, `\s?\p{P}+`, ideographs, digit),
	"deepseek-llm": cutBy(`[\r\n]`, "\\s?[\\p{Lu}\\p{Ll}\\p{Lt}-[\U0001d400-\U0001d7ff]]+",
		"\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+", `(?<!\s)\s+$`, ideographs, `\p{N}+`),
	"deepseek-v3 hunyuan-dense joyai-llm hy_v4": cutBy(digits, "[\u4e00-\u9fa5\u3040-\u30ff]+",
		anyOf("[!-/:-@\\[-`{-~][A-Za-z]+", `[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+`, ` ?[\p{P}\p{S}]+[\r\n]*`, spaces)),
})

// byEachName splits the keys of a table at their spaces.
func byEachName(table map[string]preTokenizer) map[string]preTokenizer {
	byName := map[string]preTokenizer{}
	for names, pre := range table {
		for name := range strings.FieldsSeq(names) {
			byName[name] = pre
		}
	}
	return byName
}
