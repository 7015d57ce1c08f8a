"""A dictionary for sparse coding, by block coordinate descent (Mairal et al., 2010)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.codebooks.base import CodebookLearner
from softbow.codebooks.codebook import Codebook
from softbow.codebooks.kmeans import minibatch
from softbow.codebooks.lasso import sparse_codes
from softbow.core.arrays import FloatArray
from softbow.core.learning import State, summed


class Dictionary(CodebookLearner):
    """Words of norm 1 that minimize the sparse coding objective (Liu eq. 3)."""

    kind: Literal["dictionary"] = "dictionary"
    penalty: PositiveFloat = Field(0.3, alias="lambda", description="The weight of the L1 term.")
    steps: PositiveInt = Field(16, description="The number of minibatch steps.")

    def step_count(self) -> int:
        return self.steps

    def start(self, values: FloatArray, rng: np.random.Generator) -> State:
        return {"words": _unit(super().start(values, rng)["words"])}

    def statistics(self, state: State, shard: FloatArray, step: int) -> State:
        from scipy import sparse

        book = Codebook(state)
        values = minibatch(shard, step, self.steps, self.size)
        runs = [sparse_codes(run, self.penalty).matrix(len(book)) for run in book.queries(values)]
        codes = sparse.vstack(runs) if runs else sparse.csr_matrix((0, len(book)))
        return {"usage": codes.T @ codes, "pull": codes.T @ values, "spares": values[:64]}

    def update(self, state: State, statistics: Sequence[State], step: int) -> State:
        usage = sum((part["usage"] for part in statistics[1:]), statistics[0]["usage"]).tocsr()  # type: ignore[attr-defined]
        pull, words = summed(statistics, "pull"), state["words"].astype(np.float64)
        used = usage.diagonal()
        for word in np.tile(np.flatnonzero(used), 2):
            row = slice(*usage.indptr[word : word + 2])
            pushed = usage.data[row] @ words[usage.indices[row]]
            moved = words[word] + (pull[word] - pushed) / used[word]
            words[word] = moved / max(np.linalg.norm(moved), 1e-30)
        spares = np.concatenate([part["spares"] for part in statistics])
        idle = np.flatnonzero(used == 0)[: len(spares)]
        words[idle] = _unit(spares[: len(idle)])
        return {"words": words.astype(np.float32)}


def _unit(rows: FloatArray) -> FloatArray:
    norms = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    return (rows / np.maximum(norms, 1e-300)).astype(np.float32)
