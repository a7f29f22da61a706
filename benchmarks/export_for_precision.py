"""Make the models and real inputs of `precision.py`, which runs this in an environment with PyTorch.

Each folder gets `model.onnx`, samples for the converters in `given/`, and others for the score in `unseen/`.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import skimage.data
import torch
import transformers
from optimum.exporters.onnx.model_patcher import sdpa_mask_without_vmap

SENTENCES = (
    "The old house by the river has a large garden, and our children play there every day.",
    "Please send the report before Friday.",
    "In 1969, two astronauts walked on the Moon while 600 million people watched.",
    "A heavy storm closed the harbour, so the ferry stayed where it was until morning.",
    "How much does a ticket to Berlin cost?",
)
GIVEN = 3


class Logits(torch.nn.Module):
    """The encoder and the decoder in one graph."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


def export(model, samples, path, dynamic):
    names = list(samples[0])
    torch.onnx.export(
        Logits(model, names).eval(),
        tuple(torch.from_numpy(samples[0][name]) for name in names),
        path,
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {1: f"{name}_length"} for name in dynamic},
        opset_version=17,
        dynamo=False,
    )
    return samples


def minilm(path):
    name = "Xenova/all-MiniLM-L6-v2"
    path.write_bytes(Path(huggingface_hub.hf_hub_download(name, "onnx/model.onnx")).read_bytes())
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return [dict(tokenizer([text, "Yes."], padding=True, return_tensors="np")) for text in SENTENCES]


def resnet(path):
    name = "microsoft/resnet-50"
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    photos = ("astronaut", "coffee", "rocket", "chelsea", "hubble_deep_field")
    samples = [dict(processor(getattr(skimage.data, photo)(), return_tensors="np")) for photo in photos]
    return export(transformers.AutoModelForImageClassification.from_pretrained(name), samples, path, ())


def spoken(text, file):
    subprocess.run(["espeak-ng", "-s", "140", "-w", file, text], check=True)
    with wave.open(str(file)) as sound:
        audio = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
        return np.interp(np.arange(0, len(audio), sound.getframerate() / 16000), range(len(audio)), audio)


def whisper(path):
    name = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(name, language="en", task="transcribe")
    samples = []
    for text in SENTENCES:
        heard = processor(spoken(text, path.with_suffix(".wav")), sampling_rate=16000, return_tensors="np")
        tokens = np.array([processor.tokenizer(text).input_ids])
        prompt = {"decoder_input_ids": tokens, "decoder_attention_mask": np.ones_like(tokens)}
        samples.append({"input_features": heard.input_features, **prompt})
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, use_cache=False)
    # The usual way to build the mask cannot be traced.
    masks = transformers.masking_utils.ALL_MASK_ATTENTION_FUNCTIONS
    masks.register("sdpa", sdpa_mask_without_vmap)
    return export(model, samples, path, prompt)


def piper(path):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model = onnx.load(huggingface_hub.hf_hub_download("rhasspy/piper-voices", voice))
    for seed, node in enumerate(node for node in model.graph.node if node.op_type.startswith("Random")):
        node.attribute.append(onnx.helper.make_attribute("seed", float(seed)))
    onnx.save(model, path)
    config = Path(huggingface_hub.hf_hub_download("rhasspy/piper-voices", f"{voice}.json"))
    ids = json.loads(config.read_text(encoding="utf-8"))["phoneme_id_map"]
    samples = []
    for text in SENTENCES:
        phonemes = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us", text], text=True)
        tokens = []
        for symbol in f"^{' '.join(phonemes.split())}$":
            if symbol in ids:
                tokens += ids[symbol] + ids["_"]
        scales = np.array([0.667, 1, 0.8], np.float32)
        samples.append({"input": [tokens], "input_lengths": [len(tokens)], "scales": scales})
    return samples


def t5(path):
    name = "google/flan-t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, use_cache=False)
    samples = []
    for text in SENTENCES:
        request = tokenizer(f"Translate to German: {text}", return_tensors="pt")
        tensors = {**request, "decoder_input_ids": model.generate(**request, max_new_tokens=24)}
        samples.append({key: tensor.numpy() for key, tensor in tensors.items()})
    return export(model, samples, path, samples[0])


MAKERS = {"MiniLM": minilm, "ResNet-50": resnet, "Whisper-tiny": whisper, "Piper": piper, "flan-t5-small": t5}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for part in ("given", "unseen"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(MAKERS[folder.name](folder / "model.onnx")):
        np.savez(folder / ("given" if number < GIVEN else "unseen") / f"{number}.npz", **sample)
