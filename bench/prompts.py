"""Routing prompts to language models: the ParetoBandit table, with a sentence embedding of each."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from situations import Traffic

MODEL = "Xenova/all-MiniLM-L6-v2"
KEPT = Path(__file__).parents[1] / "build" / "prompt-embeddings.npy"


def embed(texts):
    """Unit vectors of 384 numbers: the mean of the model's outputs over each text's tokens."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    vectors = []
    for encoded in tokenizer.encode_batch(texts):
        ids = np.array([encoded.ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@cache
def _table(path):
    table = pd.read_csv(path)
    if not KEPT.exists() or len(np.load(KEPT)) != len(table):
        KEPT.parent.mkdir(exist_ok=True)
        np.save(KEPT, embed(table.prompt.tolist()))
    quality, cost = (table.filter(like=f"{kind}:").to_numpy() for kind in ("reward", "cost"))
    return np.load(KEPT), quality - 10 * cost


def routing(rng, path):
    """One pass in random order. The reward is quality − 10 × cost."""
    embeddings, rewards = _table(path)
    order = rng.permutation(len(rewards))
    return Traffic([{"prompt": embeddings[i]} for i in order], rewards[order], rewards[order])
