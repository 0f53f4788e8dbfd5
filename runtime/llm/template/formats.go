package template

import "strings"

// Pieces that several formats share.
const (
	holdSystem    = "{% set held.text = held.text ~ text %}"
	showHeld      = "{{ held.text ~ '\\n\\n' if held.text }}{% set held.text = '' %}"
	withoutSystem = "not messages or messages[0].role != 'system'"
	bailingRole   = "<role>{{ 'HUMAN' if role == 'user' else role | upper }}</role>{{ text }}"
	deepSeekEnd   = "<｜end▁of▁sentence｜>"
)

var formats = map[string]format{
	"chatml":      byRole("<|im_start|>{{ role }}\n", "<|im_end|>\n"),
	"phi3":        byRole("<|{{ role }}|>\n", "<|end|>\n"),
	"phi4":        byRole("<|im_start|>{{ role }}<|im_sep|>", "<|im_end|>"),
	"falcon3":     byRole("<|{{ role }}|>\n", "\n"),
	"zephyr":      byRole("<|{{ role }}|>\n", "<|endoftext|>\n"),
	"megrez":      byRole("<|role_start|>{{ role }}<|role_end|>", "<|turn_end|>"),
	"granite":     granite,
	"granite-4.0": granite,
	"granite-4.1": granite,
	"llama3":      trimming(byRole("<|start_header_id|>{{ role }}<|end_header_id|>\n\n", "<|eot_id|>")),
	"llama4":      trimming(byRole("<|header_start|>{{ role }}<|header_end|>\n\n", "<|eot|>")),
	"exaone-moe":  trimming(byRole("<|{{ role }}|>\n", "<|endofturn|>\n")),

	"llama2":           llama2("[INST] ", "{{ text }}\n"),
	"llama2-sys":       llama2("[INST] ", llama2System),
	"llama2-sys-bos":   llama2("<s>[INST] ", llama2System),
	"llama2-sys-strip": trimming(llama2("[INST] ", llama2System)),

	"mistral-v1":        earlyMistral(" [INST] ", " [/INST]", " {{ text }}"),
	"mistral-v3":        earlyMistral("[INST] ", "[/INST]", " {{ text | trim }}"),
	"mistral-v3-tekken": earlyMistral("[INST]", "[/INST]", "{{ text }}"),
	"mistral-v7":        mistral7(" "),
	"mistral-v7-tekken": mistral7(""),

	"gemma": {
		system: holdSystem, user: "<start_of_turn>user\n{{ '' }}" + showHeld + "{{ text }}<end_of_turn>\n",
		assistant: "<start_of_turn>model\n{{ text }}<end_of_turn>\n", prompt: "<start_of_turn>model\n", trims: true,
	},
	"orion":   {system: holdSystem, user: "Human: " + showHeld + "{{ text }}\n\nAssistant: </s>", assistant: "{{ text }}</s>"},
	"monarch": {turn: "{{ '<s>' if not loop.first }}{{ role }}\n{{ text }}</s>\n", prompt: "<s>assistant\n"},
	"openchat": {
		system: "{{ text }}<|end_of_turn|>", turn: "GPT4 Correct {{ role | capitalize }}: {{ text }}<|end_of_turn|>",
		prompt: "GPT4 Correct Assistant:",
	},
	"vicuna":      vicuna("{{ text }}\n\n"),
	"vicuna-orca": vicuna("SYSTEM: {{ text }}\n"),

	"deepseek": {
		system: "{{ text }}", user: "### Instruction:\n{{ text }}\n", assistant: "### Response:\n{{ text }}\n<|EOT|>\n", prompt: "### Response:\n",
	},
	"deepseek2": {system: "{{ text }}\n\n", user: "User: {{ text }}\n\n", assistant: "Assistant: {{ text }}" + deepSeekEnd, prompt: "Assistant:"},
	"deepseek3": {
		system: "{{ text }}\n\n", user: "<｜User｜>{{ text }}", assistant: "<｜Assistant｜>{{ text }}" + deepSeekEnd, prompt: "<｜Assistant｜>",
	},
	"deepseek-ocr": {turn: "{{ text }}"},

	"command-r": {
		system: commandR("SYSTEM"), user: commandR("USER"), assistant: commandR("CHATBOT"),
		prompt: "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>", trims: true,
	},
	"chatglm3": {start: "[gMASK]sop", turn: "<|{{ role }}|>\n {{ text }}", prompt: "<|assistant|>"},
	"chatglm4": {start: "[gMASK]<sop>", turn: "<|{{ role }}|>\n{{ text }}", prompt: "<|assistant|>\n"},
	"glmedge":  {turn: "<|{{ role }}|>\n{{ text }}", prompt: "<|assistant|>"},
	"minicpm":  {user: "<用户>{{ text }}<AI>", turn: "{{ text }}", trims: true},
	"exaone3":  exaone,
	"exaone4":  exaone,
	"rwkv-world": {
		user: "User: {{ text }}\n\n{{ 'Assistant:' if loop.last }}", turn: "{{ role | capitalize }}: {{ text }}\n\n", trims: true,
	},
	"gigachat": {
		start: "<s>", system: "{{ text }}<|message_sep|>", assistant: "assistant<|role_sep|>{{ text }}<|message_sep|>",
		user: "user<|role_sep|>{{ text }}<|message_sep|>available functions<|role_sep|>[]<|message_sep|>", prompt: "assistant<|role_sep|>",
	},
	"yandex": {user: " Пользователь: {{ text }}\n\n", assistant: " Ассистент: {{ text }}\n\n", prompt: " Ассистент:[SEP]"},

	"bailing":       {turn: bailingRole, prompt: "<role>ASSISTANT</role>"},
	"bailing-think": {turn: bailingRole, prompt: "<role>ASSISTANT</role><think>"},
	"bailing2": {
		start: "{{ '<role>SYSTEM</role>detailed thinking off<|role_end|>' if " + withoutSystem + " }}",
		turn:  bailingRole + "<|role_end|>", prompt: "<role>ASSISTANT</role>",
	},

	"smolvlm": {start: "<|im_start|>", system: "{{ text }}\n\n", turn: "{{ role | capitalize }}: {{ text }}<end_of_utterance>\n", prompt: "Assistant:"},
	"gpt-oss": {
		turn: "<|start|>{{ role }}<|message|>{{ text }}{{ '<|return|>' if role == 'assistant' else '<|end|>' }}", prompt: "<|start|>assistant",
	},

	"hunyuan-moe": {system: "<|startoftext|>{{ text }}<|extra_4|>", assistant: "{{ text }}<|eos|>", turn: "<|startoftext|>{{ text }}<|extra_0|>"},
	"hunyuan-dense": {
		system: "{{ text }}<｜hy_place▁holder▁no▁3｜>", user: "<｜hy_User｜>{{ text }}<｜hy_Assistant｜>",
		assistant: "<｜hy_Assistant｜>{{ text }}<｜hy_place▁holder▁no▁2｜>",
	},
	"hunyuan-vl":  hunyuanVL,
	"hunyuan-ocr": hunyuanVL,

	"kimi-k2": {
		turn:   "<|im_{{ 'system' if role == 'tool' else role }}|>{{ role }}<|im_middle|>{{ text }}<|im_end|>",
		prompt: "<|im_assistant|>assistant<|im_middle|>",
	},
	"seed_oss": {turn: "<seed:bos>{{ role }}\n{{ text | trim if role == 'assistant' else text }}<seed:eos>", prompt: "<seed:bos>assistant\n"},
	"grok-2": {
		system: "System: {{ text | trim }}<|separator|>\n\n", user: "Human: {{ text | trim }}<|separator|>\n\n",
		assistant: "Assistant: {{ text }}<|separator|>\n\n", prompt: "Assistant:",
	},
	"pangu-embedded": {
		start:  "{{ '[unused9]系统：[unused10]' if " + withoutSystem + " }}",
		system: pangu("系统"), user: pangu("用户"), assistant: pangu("助手"), tool: pangu("工具"), prompt: "[unused9]助手：",
	},
	"solar-open": {turn: "<|begin|>{{ role }}<|content|>{{ text }}<|end|>", prompt: "<|begin|>assistant"},
}

var (
	granite   = byRole("<|start_of_role|>{{ role }}<|end_of_role|>", "<|end_of_text|>\n")
	exaone    = format{user: "[|user|]{{ text }}\n", turn: "[|{{ role }}|]{{ text }}[|endofturn|]\n", prompt: "[|assistant|]", trims: true}
	hunyuanVL = format{
		start: "<｜hy_begin▁of▁sentence｜>", system: "{{ text }}<｜hy_place▁holder▁no▁3｜>",
		user: "{{ text }}<｜hy_User｜>", assistant: "{{ text }}<｜hy_Assistant｜>",
	}
)

// byRole is a format whose turns differ only in the role that their header names.
func byRole(header, end string) format {
	return format{turn: header + "{{ text }}" + end, prompt: strings.ReplaceAll(header, "{{ role }}", "assistant")}
}

func trimming(f format) format {
	f.trims = true
	return f
}

const llama2System = "<<SYS>>\n{{ text }}\n<</SYS>>\n\n"

func llama2(reopening, system string) format {
	open := "{{ '" + reopening + "' if opens and not loop.first }}"
	return format{start: "[INST] ", system: open + system, user: open + "{{ text }} [/INST]", assistant: open + "{{ text }}</s>"}
}

func earlyMistral(opening, closing, answer string) format {
	open := "{{ '" + opening + "' if opens }}"
	return format{system: open + "{{ text }}\n\n", user: open + "{{ text }}" + closing, assistant: open + answer + "</s>"}
}

func mistral7(space string) format {
	text := space + "{{ text }}"
	return format{system: "[SYSTEM_PROMPT]" + text + "[/SYSTEM_PROMPT]", user: "[INST]" + text + "[/INST]", assistant: text + "</s>"}
}

func vicuna(system string) format {
	return format{system: system, user: "USER: {{ text }}\n", assistant: "ASSISTANT: {{ text }}</s>\n", prompt: "ASSISTANT:"}
}

func commandR(role string) string {
	return "<|START_OF_TURN_TOKEN|><|" + role + "_TOKEN|>{{ text }}<|END_OF_TURN_TOKEN|>"
}

func pangu(role string) string { return "[unused9]" + role + "：{{ text }}[unused10]" }
