"""A small bidirectional LSTM that scores the words and word pairs of captions, in NumPy.

Every factor of a matrix product lies on a coarse binary grid, so float32 sums are exact in any
order. A caption therefore gets the same scores whichever captions share its batch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aacsel.scoring.spice_estimate.storage import Arrays

Floats = NDArray[np.float32]

LAYERS = 2
PAIR_KINDS = 3
MAX_DISTANCE = 16
# Grid steps per unit. Parameters are stored as whole numbers of steps.
EMBEDDING_STEPS = 32
WEIGHT_STEPS = 256
_STATE_STEPS = 128
_PAIR_STEPS = 32


class Scores(NamedTuple):
    """Logits for captions of one length."""

    states: Floats
    """[captions, words, width], for `Network.links`."""
    is_object: Floats
    """[captions, words]"""
    reading: Floats
    """[captions, words, readings]"""
    attribute: Floats
    """[captions, object, attribute]"""
    relation: Floats
    """[captions, subject, object]"""
    verb: Floats
    """[captions, object, verb]: the verb of the object's relations, or the object for none."""


class Network:
    def __init__(self, arrays: Arrays) -> None:
        def weights(name: str) -> Floats:
            return arrays[name].astype(np.float32) / np.float32(WEIGHT_STEPS)

        def affine(name: str, input_steps: int = _STATE_STEPS) -> tuple[Floats, Floats]:
            return weights(f"{name}.weight") / np.float32(input_steps), weights(f"{name}.bias")

        self._embeddings = arrays["embeddings"]
        self._inputs = [
            affine(f"input{layer}", _STATE_STEPS if layer else EMBEDDING_STEPS)
            for layer in range(LAYERS)
        ]
        self._recurrent = [
            weights(f"recurrent{layer}") / np.float32(_STATE_STEPS) for layer in range(LAYERS)
        ]
        self._words, self._pairs, self._links = affine("words"), affine("pairs"), affine("links")
        self._distances = weights("distances")

    def embed(self, features: NDArray[np.intp]) -> Floats:
        """[words, features] to the first layer's input, which is the same wherever a word is."""
        return _apply(self._embeddings[features].sum(axis=1, dtype=np.float32), self._inputs[0])

    def score(self, embedded: Floats, words: NDArray[np.intp]) -> Scores:
        """`words` is [captions, length], and picks rows of `embedded`."""
        captions, length = words.shape
        states = _run_lstm(embedded[:, words.T], self._recurrent[0])
        for inputs, recurrent in zip(self._inputs[1:], self._recurrent[1:], strict=True):
            gates = _apply(states.reshape(length * captions, -1), inputs)
            states = _run_lstm(gates.reshape(2, length, captions, -1), recurrent)
        flat = states.reshape(length * captions, -1)
        per_word = _apply(flat, self._words).reshape(length, captions, -1).swapaxes(0, 1)
        pairs = self._score_pairs(flat, captions, length)
        return Scores(states.swapaxes(0, 1), per_word[..., 0], per_word[..., 1:], *pairs)

    def links(self, states: Floats) -> Floats:
        """[objects, width] to logits for what follows the verb in a relation, such as "up to"."""
        return _apply(states, self._links)

    def _score_pairs(self, states: Floats, captions: int, length: int) -> Floats:
        roles = _apply(states, self._pairs)
        np.maximum(roles, 0, out=roles)
        roles *= _PAIR_STEPS
        np.rint(roles, out=roles)
        first, second = roles.reshape(length, captions, 2, PAIR_KINDS, -1).transpose(2, 3, 1, 0, 4)
        # Half of the channels count against a pair, since none can be negative.
        first[..., first.shape[-1] // 2 :] *= -1
        positions = np.arange(length)
        distances = (positions - positions[:, None]).clip(-MAX_DISTANCE, MAX_DISTANCE)
        scores: Floats = first @ second.swapaxes(-1, -2) / np.float32(_PAIR_STEPS**2)
        scores += self._distances[:, None, distances + MAX_DISTANCE]
        return scores


def _apply(inputs: Floats, layer: tuple[Floats, Floats]) -> Floats:
    outputs: Floats = inputs @ layer[0]
    outputs += layer[1]
    return outputs


def _run_lstm(inputs: Floats, recurrent: Floats) -> Floats:
    """[directions, length, captions, 4 * width] to [length, captions, 2 * width], in grid steps.

    The weights of the input, forget and output gates are stored halved, so that one tanh serves
    all four: sigmoid(x) = (1 + tanh(x / 2)) / 2.
    """
    _, length, captions, _ = inputs.shape
    width = recurrent.shape[1]
    states = np.empty((length, captions, 2, width), dtype=np.float32)
    for direction, steps in enumerate((range(length), reversed(range(length)))):
        state = np.zeros((captions, width), dtype=np.float32)
        cell = np.zeros_like(state)
        for step in steps:
            gates = state @ recurrent[direction]
            gates += inputs[direction, step]
            gates = gates.reshape(captions, 4, width).swapaxes(0, 1).copy()
            np.tanh(gates, out=gates)
            gates[:3] += 1
            admit, keep, emit, candidate = gates
            cell *= keep
            admit *= candidate
            cell += admit
            cell *= 0.5
            emit *= np.tanh(cell)
            emit *= _STATE_STEPS / 2
            state = states[step, :, direction] = np.rint(emit, out=emit)
    return states.reshape(length, captions, -1)
