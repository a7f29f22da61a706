"""Put one decoding step of a language model on CoreML, and generate text with it.

    optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm
    python examples/fixed_size_cache.py smollm "The capital of France is"

CoreML needs static shapes, so the cache keeps one length. It starts as padding that the mask hides. Each step
appends a token and drops the oldest entry, so the results are the original's until the padding is used up.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import onnxlint

CACHE_LENGTH = 63
COREML = {"ModelFormat": "MLProgram"}


def pin_one_step(model, output, length=CACHE_LENGTH):
    """The length of the mask follows from these sizes."""
    dims = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": length}
    return onnxlint.fix(model, output=output, ep="coreml", ep_options=COREML, dims=dims, unsafe_fixes=True)


def generate(session, prompt, count, padding=CACHE_LENGTH, other_inputs=None):
    """Greedy decoding. With no padding the cache grows, which only a model with dynamic shapes allows."""
    feeds = dict(other_inputs or {})
    inputs = {each.name: each for each in session.get_inputs() if each.name not in feeds}
    caches = [name for name in inputs if name.startswith("past_key_values")]
    for name in caches:
        _, heads, _, size = inputs[name].shape
        feeds[name] = np.zeros([1, heads, padding, size], np.float32)
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
    tokens, mask = list(prompt), [0] * padding
    if padding and len(prompt) + count > padding + 2:
        raise ValueError(f"a cache of {padding} is too short for {len(prompt)} + {count} tokens")
    oldest = 1 if padding else 0
    for position in range(len(prompt) + count - 1):
        mask = [*mask, 1]
        step = {"input_ids": [tokens[position]], "attention_mask": mask, "position_ids": [position]}
        feeds |= {name: np.array([row], np.int64) for name, row in step.items() if name in inputs}
        logits, *present = session.run(wanted, feeds)
        feeds |= {name: cache[:, :, oldest:] for name, cache in zip(caches, present, strict=True)}
        mask = mask[oldest:]
        if position + 1 == len(tokens):
            tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def main(folder, text):
    from transformers import AutoTokenizer  # it comes with Optimum

    step = folder / "step.onnx"
    report = pin_one_step(folder / "model.onnx", step)
    if report.failure:
        sys.exit(report.failure)
    print(f"partitions: {report.plans[0].before.partitions} before, {report.plans[0].after.partitions} after")
    has_coreml = "CoreMLExecutionProvider" in onnxruntime.get_available_providers()
    providers = [("CoreMLExecutionProvider", COREML)] if has_coreml else ["CPUExecutionProvider"]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    session = onnxruntime.InferenceSession(step, providers=providers)
    print(text + tokenizer.decode(generate(session, tokenizer.encode(text), 20)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
