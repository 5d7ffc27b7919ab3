"""A vector for each word of a task: from a language model's input table, from a file, or at random."""

import os
import re
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._readers import hub
from xilkit._util.files import PathLike
from xilkit._util.randomness import generator
from xilkit.documents import NOTHING, Corpus, Documents
from xilkit.task import Task

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SIZE, SPREAD = 64, 0.15


def documents_of(task: Task) -> Documents:
    if not isinstance(task.train.x, Documents):
        raise ValueError(f"This model reads text, and {task.name!r} has images.")
    return task.train.x


def word_embeddings(task: Task, source: PathLike | None, seed: int) -> Tensor:
    """(V, 64). A word that has no pretrained vector, and that training will not meet either, gets zeros."""
    x = documents_of(task)
    vectors = torch.zeros(len(x.corpus.vocabulary), SIZE)
    met = x.packed().words.unique()
    vectors[met] = torch.randn(len(met), SIZE, generator=generator(seed, "embeddings")) * SPREAD / 2
    if source is not None:
        try:
            pretrained, found = _pretrained(x.corpus, os.fspath(source))
        except ConnectionError as error:
            raise ConnectionError(
                f"{error}\nOr pass embeddings=None for random ones, which costs a few points."
            ) from None
        vectors[found] = pretrained
    vectors[NOTHING] = 0
    return vectors


@lru_cache(maxsize=1)
def _pretrained(corpus: Corpus, source: str) -> tuple[Tensor, Tensor]:
    words = list(corpus.vocabulary)
    if Path(source).expanduser().is_file() or Path(source).suffix in (".txt", ".bin", ".vec", ".gz"):
        from xilkit._readers import word_vectors

        vectors, found = map(torch.from_numpy, word_vectors.read(source, words))
    else:
        vectors, found = _from_pieces(source, words)
    if found.sum() < 2:
        raise ValueError(f"{source} has none of this task's words.")
    return _reduced(vectors[found]), found


def _from_pieces(source: PathLike, words: list[str]) -> tuple[Tensor, Tensor]:
    """A language model cuts a rare word into pieces. The word gets the mean of their vectors."""
    weights, vocabulary = hub.files(source, hub.WEIGHTS, "vocab.txt")
    tables = [table for name, table in hub.tensors(weights).items() if name.endswith("word_embeddings.weight")]
    if not tables:
        raise ValueError(f"{source} has no table of word embeddings. Choose a model of BERT's family.")
    lines = vocabulary.read_text(encoding="utf-8").split("\n")
    numbers = {piece: number for number, piece in enumerate(lines)}
    pieces = [[piece for part in re.findall(r"\w+|\S", word) for piece in _pieces(part, numbers)] for word in words]
    counts = torch.tensor([len(each) for each in pieces])
    flat = torch.tensor([piece for each in pieces for piece in each], dtype=torch.long)
    return F.embedding_bag(flat, tables[0].float(), counts.cumsum(0) - counts), counts > 0


def _pieces(word: str, numbers: dict[str, int]) -> list[int]:
    """WordPiece: the longest known beginning, again and again. A word that cannot be spelled has no pieces."""
    found, start = [], 0
    while start < len(word):
        mark = "##" if start else ""
        ends = range(min(len(word), start + 30), start, -1)
        end = next((end for end in ends if mark + word[start:end] in numbers), 0)
        if not end:
            return []
        found.append(numbers[mark + word[start:end]])
        start = end
    return found


def _reduced(vectors: Tensor) -> Tensor:
    """(n, D) -> (n, 64): the principal components, with every word scaled to the same length."""
    vectors = F.normalize(vectors)
    centred = vectors - vectors.mean(dim=0)
    axes = torch.linalg.eigh((centred.T @ centred).double()).eigenvectors.flip(1)[:, :SIZE].float()
    reduced = centred @ (axes * axes.sum(dim=0).sign())  # an eigenvector's sign is arbitrary
    return F.pad(F.normalize(reduced) * SPREAD * SIZE**0.5, (0, SIZE - reduced.shape[1]))
