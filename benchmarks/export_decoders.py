"""Export the models of `decoders.py`, which runs this in an environment with PyTorch.

Each folder gets `model.onnx`, and `start.npz` with the prompt and what the encoder gave.
"""

import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import torch
import transformers
from optimum.exporters.onnx import main_export

PROMPT = "The three largest cities of France are Paris,"
SPEECH = (
    "The old house by the river has a large garden, and our children play there every day after "
    "they get home."
)
REQUEST = f"Translate to German: {SPEECH}"


class Step(torch.nn.Module):
    """Optimum's decoders for these models take no mask and no position, so their cache cannot be padded."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, encoded, *past):
        layers = [past[start : start + 4] for start in range(0, len(past), 4)]
        cache = transformers.EncoderDecoderCache.from_legacy_cache(layers)
        is_whisper = self.model.config.model_type == "whisper"
        result = self.model(
            encoder_outputs=(encoded,),
            decoder_input_ids=input_ids,
            decoder_attention_mask=(1.0 - attention_mask[:, None, None]) * torch.finfo(torch.float32).min,
            past_key_values=cache,
            **({"decoder_position_ids": position_ids} if is_whisper else {}),
        )
        present = [tensor for layer in result.past_key_values.to_legacy_cache() for tensor in layer[:2]]
        return result.logits, *present


def language_model(name, folder):
    main_export(name, folder, task="text-generation-with-past", do_validation=False)
    np.savez(folder / "start.npz", prompt=transformers.AutoTokenizer.from_pretrained(name).encode(PROMPT))


def one_step(model, encoded, prompt, folder):
    first = model(encoder_outputs=(encoded,), decoder_input_ids=torch.tensor([prompt * 2]), use_cache=True)
    past = {}
    for number, layer in enumerate(first.past_key_values.to_legacy_cache()):
        for part, tensor in zip(
            ("decoder.key", "decoder.value", "encoder.key", "encoder.value"), layer, strict=True
        ):
            past[f"past_key_values.{number}.{part}"] = tensor
    own = [name for name in past if ".decoder." in name]
    length, one = 2 * len(prompt), torch.ones(1, 1, dtype=torch.long)
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        Step(model).eval(),
        (one, one.repeat(1, length + 1), one * length, encoded, *past.values()),
        folder / "model.onnx",
        input_names=["input_ids", "attention_mask", "position_ids", "encoder_hidden_states", *past],
        output_names=["logits", *(name.replace("past_key_values", "present") for name in own)],
        dynamic_axes={"attention_mask": {1: "total_length"}}
        | {name: {2: "past_sequence_length"} for name in own},
        dynamo=False,
    )
    fixed = {name: tensor.numpy() for name, tensor in past.items() if name not in own}
    np.savez(folder / "start.npz", prompt=prompt, encoder_hidden_states=encoded.numpy(), **fixed)


def whisper(name, folder):
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name).eval()
    spoken = folder.with_suffix(".wav")
    subprocess.run(["espeak-ng", "-s", "140", "-w", spoken, SPEECH], check=True)
    with wave.open(str(spoken)) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()
    audio = np.interp(np.arange(0, len(samples), rate / 16000), np.arange(len(samples)), samples / 2**15)
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    prompt = processor.tokenizer.convert_tokens_to_ids(start)
    one_step(model, model.get_encoder()(features).last_hidden_state, prompt, folder)


def t5(name, folder):
    model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    request = transformers.AutoTokenizer.from_pretrained(name)(REQUEST, return_tensors="pt")
    encoded = model.get_encoder()(**request).last_hidden_state
    one_step(model, encoded, [model.config.decoder_start_token_id], folder)


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    with torch.no_grad():
        export = whisper if "whisper" in name else t5 if "t5" in name else language_model
        export(name, folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
