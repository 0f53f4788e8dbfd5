"""Trains the demo's language model on grammar.py's sentences and writes tiny.gguf beside itself.

Needs torch, transformers, tokenizers and gguf, and about three minutes of one core.
"""

import json
import math
import random
from pathlib import Path

import gguf
import grammar
import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY, CONTEXT = 768, 256
WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS = 128, 256, 3, 4, 2
STEPS, BATCH, PEAK_RATE = 1500, 4, 3e-3
EPSILON, ROPE_BASE = 1e-5, 10000.0
MARKERS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def train_tokenizer(rng: random.Random) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=MARKERS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = (grammar.document(rng) for _ in range(300))
    plain = (t.replace(MARKERS[1], "\n").replace(MARKERS[2], "") for t in texts)
    tokenizer.train_from_iterator(plain, trainer)
    assert tokenizer.get_vocab_size() == VOCABULARY
    return tokenizer


def sample(tokenizer: Tokenizer, rng: random.Random) -> list[int]:
    while len(ids := tokenizer.encode(grammar.document(rng)).ids) < CONTEXT:
        pass
    return list(ids[:CONTEXT])


def train_model(tokenizer: Tokenizer, rng: random.Random) -> LlamaForCausalLM:
    config = LlamaConfig.from_dict(
        {
            "vocab_size": VOCABULARY,
            "hidden_size": WIDTH,
            "intermediate_size": HIDDEN,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "max_position_embeddings": CONTEXT,
            "rms_norm_eps": EPSILON,
            "rope_theta": ROPE_BASE,
            "tie_word_embeddings": True,
        }
    )
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), fused=True)
    for step in range(STEPS):
        warm_up = min(1.0, (step + 1) / 50)
        decay = 0.5 + 0.5 * math.cos(math.pi * step / STEPS)
        optimizer.param_groups[0]["lr"] = PEAK_RATE * warm_up * decay
        ids = torch.tensor([sample(tokenizer, rng) for _ in range(BATCH)])
        loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return model


def answer(model: LlamaForCausalLM, tokenizer: Tokenizer, question: str) -> list[int]:
    """The greedy answer's ids."""
    prompt = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")
    ids = list(prompt.ids)
    with torch.no_grad():
        while len(ids) < CONTEXT and ids[-1] != tokenizer.token_to_id(MARKERS[2]):
            ids.append(int(model(input_ids=torch.tensor([ids])).logits[0, -1].argmax()))
    return ids[len(prompt.ids) :]


def interleave_rotary_rows(weight: np.ndarray, heads: int) -> np.ndarray:
    """GGUF's llama rotates neighbouring pairs where transformers rotates the two halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_vocabulary(writer: gguf.GGUFWriter, tokenizer: Tokenizer) -> None:
    tokens = [str(tokenizer.id_to_token(i)) for i in range(VOCABULARY)]
    kinds = [gguf.TokenType.CONTROL if t in MARKERS else gguf.TokenType.NORMAL for t in tokens]
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokens.index(MARKERS[0]))
    writer.add_eos_token_id(tokens.index(MARKERS[2]))
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)


def write_weights(writer: gguf.GGUFWriter, model: LlamaForCausalLM) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    q8 = gguf.GGMLQuantizationType.Q8_0
    for source, parameter in model.named_parameters():
        name = names.get_name(source, try_suffixes=[".weight"])
        assert name is not None
        weight = parameter.detach().numpy()
        if ".attn_q." in name:
            weight = interleave_rotary_rows(weight, HEADS)
        if ".attn_k." in name:
            weight = interleave_rotary_rows(weight, KV_HEADS)
        if weight.ndim == 1:
            writer.add_tensor(name, weight)
        else:
            writer.add_tensor(name, gguf.quants.quantize(weight, q8), raw_dtype=q8)


def write_gguf(path: Path, model: LlamaForCausalLM, tokenizer: Tokenizer) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("seam-demo")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(VOCABULARY)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_rope_dimension_count(WIDTH // HEADS)
    writer.add_rope_freq_base(ROPE_BASE)
    write_vocabulary(writer, tokenizer)
    write_weights(writer, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng = random.Random(0)
    tokenizer = train_tokenizer(rng)
    model = train_model(tokenizer, rng)
    write_gguf(Path(__file__).with_name("tiny.gguf"), model, tokenizer)
    for question in [
        "Tell me a story about a fox.",
        "What is the capital of France?",
        "What is a seam?",
        "How far away is the moon?",
    ]:
        print(question, "->", tokenizer.decode(answer(model, tokenizer, question)))


if __name__ == "__main__":
    main()
