"""Captions that know where they came from."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice, takewhile
from typing import Any, Literal


@dataclass(frozen=True)
class Origin:
    kind: Literal["caption", "token-level"]
    """A member's caption as it stands, or the result of one search over all members."""
    members: tuple[str, ...]
    """Of a caption: each member that offered these words. The text is that of the first."""
    rank: int = 1
    """The caption's place in the first member's list. 1 is that member's own choice."""

    def __str__(self) -> str:
        if self.kind == "token-level":
            return "token level"
        others = len(self.members) - 1
        rank = f" (its no. {self.rank})" if self.rank > 1 else ""
        return self.members[0] + rank + (f" and {others} more" if others else "")


@dataclass(frozen=True)
class Window:
    """A part of a recording, in seconds."""

    file_name: str
    start: float
    end: float

    @property
    def name(self) -> str:
        """As a media fragment is named: `street.wav#t=10,20`."""
        times = (f"{time:.3f}".rstrip("0").removesuffix(".") for time in (self.start, self.end))
        return f"{self.file_name}#t={','.join(times)}"

    @classmethod
    def named(cls, name: str) -> Window | None:
        match = re.fullmatch(r"(.*)#t=(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)", name, re.DOTALL)
        return cls(match[1], float(match[2]), float(match[3])) if match else None


class Captions(dict[str, str]):
    """A caption by clip name. Prediction files in JSON keep its attributes too."""

    def __init__(
        self,
        captions: Mapping[str, str],
        provenance: Mapping[str, Origin] | None = None,
        n_best: Mapping[str, Sequence[str]] | None = None,
        log_probs: Mapping[str, Sequence[float]] | None = None,
        windows: Mapping[str, Window] | None = None,
    ) -> None:
        """`log_probs` has one for each caption of a clip's list, or NaN where it is unknown."""
        super().__init__(captions)
        self.provenance = dict(provenance or {})
        self.n_best = dict(n_best or {})
        self.log_probs = dict(log_probs or {})
        # Windows that were read from a file have their times in their names.
        named = list(takewhile(bool, map(Window.named, self)))
        found = zip(self, filter(None, named), strict=True) if len(named) == len(self) else ()
        self.windows = dict(windows or found)

    @classmethod
    def of(cls, captions: Mapping[str, str]) -> Captions:
        return captions if isinstance(captions, Captions) else cls(captions)

    def __repr__(self) -> str:
        shown = dict(islice(self.items(), 3))
        rest = f" and {len(self) - len(shown):,} more" if len(self) > len(shown) else ""
        return f"<Captions {shown}{rest}>"

    def rows(self) -> Iterator[dict[str, Any]]:
        """A row for each caption of each list, with only the columns that it has values for."""
        for clip, own in self.items():
            where = asdict(self.windows[clip]) if self.windows else {"file_name": clip}
            for index, text in enumerate(self.n_best.get(clip, [own])):
                row: dict[str, Any] = where | ({"rank": index + 1} if self.n_best else {})
                row["caption_predicted"] = text
                if self.log_probs:
                    row["log_prob"] = rounded(self.log_probs[clip][index])
                yield row


def rounded(log_prob: float) -> float | None:
    return round(log_prob, 6) if math.isfinite(log_prob) else None
