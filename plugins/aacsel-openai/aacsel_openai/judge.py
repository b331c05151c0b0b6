"""The metric `llm_judge`, after CLAIR-A (Wu et al., 2024), with a prompt of its own."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
from aacsel import Cache
from aacsel.api import Caption, MeanMetric, Statistics

from . import JudgeOptions
from .server import Reply, Server

# The reason comes first, so that the score can rest on it.
_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "score": {"type": "integer"}},
    "required": ["reason", "score"],
    "additionalProperties": False,
}
_FORMAT = {
    "type": "json_schema",
    "json_schema": {"name": "rating", "schema": _SCHEMA, "strict": True},
}
Rating = tuple[float, str]


class Judge(MeanMetric):
    name = "llm_judge"

    def __init__(self, references: Sequence[Sequence[Caption]], options: JudgeOptions) -> None:
        self._references, self._options, self._server = references, options, Server(options)
        wording = hashlib.sha256(f"{options.prompt} {options.json_schema}".encode()).hexdigest()
        self.version = f"1+{options.model}+{wording[:8]}"
        self._cache = Cache(self.name, [self.version, options.url])

    def statistics(
        self,
        captions: Sequence[Caption],
        needed: Mapping[str, np.ndarray],
        rows: Sequence[int] | None = None,
    ) -> Statistics:
        clips = range(len(captions)) if rows is None else rows
        prompts = [
            self._prompt(caption, self._references[clip]) if caption.tokens else ""
            for caption, clip in zip(captions, clips, strict=True)
        ]
        ratings = {"": (0.0, "The caption has no words.")}
        ratings |= {key: json.loads(kept) for key, kept in self._cache.read(prompts).items()}
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in ratings]
        ratings.update(zip(new, self._server.each(self._rate, new), strict=True))
        scores = np.array([[ratings[prompt][0]] for prompt in prompts])
        return Statistics(scores, [ratings[prompt][1] for prompt in prompts])

    def _prompt(self, caption: Caption, references: Sequence[Caption]) -> str:
        """The texts go in as JSON and in one pass, so that none can pass for part of the prompt."""
        texts = {"caption": caption.text, "references": [one.text for one in references]}
        return re.sub(
            r"\{(caption|references)\}",
            lambda found: json.dumps(texts[found[1]], ensure_ascii=False),
            self._options.prompt,
        )

    def _rate(self, prompt: str) -> Rating:
        settings = {"response_format": _FORMAT} if self._options.json_schema else {}
        rating = self._server.ask(prompt, read_rating, **settings)
        self._cache.write({prompt: json.dumps(rating).encode()})
        return rating


def read_rating(reply: Reply) -> Rating:
    """From the last JSON object with a score, since models put thoughts and fences around it."""
    for brace in reversed([*re.finditer(r"\{", reply.text)]):
        try:
            found, _ = json.JSONDecoder().raw_decode(reply.text, brace.start())
            found = {key.lower(): value for key, value in found.items()}
            score, reason = float(str(found["score"])), found["reason"]
        except (ValueError, KeyError, RecursionError):
            continue
        if 0 <= score <= 100 and isinstance(reason, str):
            return score / 100, reason
    raise ValueError(
        "was cut at `max_tokens`" if reply.is_cut else "has no reason and score from 0 to 100"
    )
