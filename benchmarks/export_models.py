"""Make the fifteen real models as case folders, with onnxruntime's outputs as the expected ones.

It needs an environment of its own, which does not need this project:

    python3 -m venv exporter
    exporter/bin/pip install torch transformers onnxscript onnxruntime onnxruntime-genai skl2onnx
    exporter/bin/python benchmarks/export_models.py models
    onnx-light backend --cases models --against onnxruntime

Weights come from the Hugging Face hub. A folder that exists is kept, so a second run goes on where
the first one stopped.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

Feeds = dict[str, np.ndarray]

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
ROWS = 1000


class Recipe(NamedTuple):
    # Takes the file to write, and that of the model that it starts from, if any.
    write: Callable[..., object]
    feeds: Callable[[np.random.Generator], Feeds]
    starts_from: str | None = None


def tokens(rng: np.random.Generator, count: int, *, types: bool = False) -> Feeds:
    ids = rng.integers(1000, 30_000, (1, count))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return feeds | ({"token_type_ids": np.zeros_like(ids)} if types else {})


def picture(rng: np.random.Generator) -> Feeds:
    return {"pixel_values": rng.standard_normal((1, 3, 224, 224), np.float32)}


def spectrogram(rng: np.random.Generator) -> Feeds:
    return {"input_features": rng.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)}


def phonemes(rng: np.random.Generator) -> Feeds:
    # The scales are those of the noise, the length and the durations' noise.
    scales = np.array([0, 1, 0], np.float32)
    return {
        "input": rng.integers(3, 60, (1, 60)),
        "input_lengths": np.array([60]),
        "scales": scales,
    }


def conversation(rng: np.random.Generator, *, past: int, new: int) -> Feeds:
    layers, kv_heads, head_size = 30, 3, 64
    cache = {
        f"past_key_values.{layer}.{part}": rng.standard_normal((1, kv_heads, past, head_size), "f")
        for layer in range(layers)
        for part in ("key", "value")
    }
    return tokens(rng, new) | {"attention_mask": np.ones((1, past + new), np.int64)} | cache


def digits(rng: np.random.Generator) -> Feeds:
    from sklearn.datasets import load_digits

    return {"X": rng.permutation(load_digits().data)[:ROWS].astype(np.float32)}


def download(repo: str, file: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repo, file), target)


def export(network: Any, feeds: Feeds, target: Path, **options: Any) -> None:
    """The network's last hidden state, as a function of the feeds."""
    import torch

    class HiddenState(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: torch.Tensor) -> Any:
            return self.network(**dict(zip(feeds, tensors, strict=True))).last_hidden_state

    tensors = tuple(map(torch.from_numpy, feeds.values()))
    with torch.no_grad():
        options |= {"input_names": list(feeds), "external_data": False, "opset_version": 18}
        torch.onnx.export(HiddenState().eval(), tensors, target, **options)


def pretrained(repo: str, feeds: Callable[..., Feeds], target: Path, **config: Any) -> None:
    from transformers import AutoModel

    network = AutoModel.from_pretrained(repo, **config)
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    export(network, feeds(np.random.default_rng(0)), target, dynamo=True)


def mobilenet(target: Path) -> None:
    import torch
    from transformers import MobileNetV2Config, MobileNetV2Model

    torch.manual_seed(0)
    network, rng = MobileNetV2Model(MobileNetV2Config()), np.random.default_rng(0)
    # Fresh statistics would let the signal fade to nothing, so they are taken from a batch.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(rng.standard_normal((4, 3, 224, 224), np.float32)))
    export(network, picture(rng), target, dynamo=False, dynamic_axes={"pixel_values": {0: "batch"}})


def to_float16(target: Path, source: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def to_int4(target: Path, source: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_fused(target: Path, source: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    # Level 0 leaves out the optimisations that hold for this machine only.
    fused = optimize_model(str(source), "bert", num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(str(target))


def to_qdq(target: Path, source: Path) -> None:
    from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

    pictures = (picture(np.random.default_rng(seed)) for seed in range(1, 5))

    class Pictures(CalibrationDataReader):
        def get_next(self) -> Feeds | None:
            return next(pictures, None)

    quantize_static(source, target, Pictures(), quant_format=QuantFormat.QDQ, per_channel=True)


def build_decoder(target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM]
        options = ["-p", "int4", "-e", "cpu", "-o", scratch, "-c", f"{scratch}/downloads"]
        subprocess.run([*builder, *options, "--extra_options", "hf_token=false"], check=True)
        onnx.save(onnx.load(Path(scratch, "model.onnx")), target)


def fit(kind: str, target: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    forest = RandomForestClassifier(n_estimators=100, random_state=0)
    classifier = forest if kind == "forest" else LogisticRegression(max_iter=1000)
    rows, labels = load_digits(return_X_y=True)
    fitted = make_pipeline(StandardScaler(), classifier).fit(rows, labels)
    model = to_onnx(fitted, rows[:1].astype(np.float32), options={"zipmap": False})
    onnx.save(model, target)


sentence = partial(tokens, count=128, types=True)
prompt = partial(tokens, count=64)

RECIPES = {
    "minilm": Recipe(partial(download, MINILM, "onnx/model.onnx"), sentence),
    "minilm-int8": Recipe(partial(download, MINILM, "onnx/model_quantized.onnx"), sentence),
    "minilm-fp16": Recipe(to_float16, sentence, "minilm"),
    "minilm-q4": Recipe(to_int4, sentence, "minilm"),
    "minilm-fused": Recipe(to_fused, sentence, "minilm"),
    "resnet50": Recipe(partial(pretrained, "microsoft/resnet-50", picture), picture),
    "resnet50-qdq": Recipe(to_qdq, picture, "resnet50"),
    "mobilenetv2": Recipe(mobilenet, picture),
    "gpt2": Recipe(partial(pretrained, "distilbert/distilgpt2", prompt, use_cache=False), prompt),
    "whisper-encoder": Recipe(partial(pretrained, "openai/whisper-tiny", spectrogram), spectrogram),
    "piper": Recipe(partial(download, "rhasspy/piper-voices", VOICE), phonemes),
    "smollm-q4-decode": Recipe(build_decoder, partial(conversation, past=256, new=1)),
    "smollm-q4-prefill": Recipe(
        lambda target, source: shutil.copyfile(source, target),
        partial(conversation, past=0, new=128),
        "smollm-q4-decode",
    ),
    "forest": Recipe(partial(fit, "forest"), digits),
    "logistic": Recipe(partial(fit, "logistic"), digits),
}


def write_data_set(model: Path, feeds: Feeds) -> None:
    options = onnxruntime.SessionOptions()
    # Otherwise its uint8 x int8 sums saturate on a CPU without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {each.name: feeds[each.name] for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, inputs), strict=True))
    folder = model.with_name("test_data_set_0")
    folder.mkdir()
    for role, values in ("input", inputs), ("output", outputs):
        for index, (name, value) in enumerate(values.items()):
            tensor = onnx.numpy_helper.from_array(value, name)
            onnx.save_tensor(tensor, folder / f"{role}_{index}.pb")


def make(name: str, root: Path) -> Path:
    """The model's file. Its folder appears whole or not at all."""
    if not (root / name).exists():
        recipe = RECIPES[name]
        sources = [make(recipe.starts_from, root)] if recipe.starts_from else []
        print(f"Making {name}...", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=root) as scratch:
            model = Path(scratch, name, "model.onnx")
            model.parent.mkdir()
            recipe.write(model, *sources)
            write_data_set(model, recipe.feeds(np.random.default_rng(0)))
            model.parent.rename(root / name)
    return root / name / "model.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(RECIPES)}")
    options = parser.parse_args()
    if unknown := set(options.names) - RECIPES.keys():
        parser.error(f"there is no model {min(unknown)}. Choose among {', '.join(RECIPES)}.")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or RECIPES:
        print(make(name, options.folder.resolve()).parent)


if __name__ == "__main__":
    main()
