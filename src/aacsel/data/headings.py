"""What the words of a field's heading say that it holds."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

from aacsel.data.folders import folded

KEY = "(key)"
"""The heading that a JSON mapping's keys get."""
# Best first: an AudioCaps row has both a youtube_id and an id of the caption.
NAME_KEYS = (
    *("filename", "fname", "file", "audiofile", "audiofilename", "audioname", "clipname", "clip"),
    *("youtubeid", "ytid", "audioid", "clipid", "imageid", "audiopath", "filepath", "wavpath"),
    *("audio", "wav", "path", "name", "id", "key", "audiofilepath"),
)


class Role(Enum):
    """Where the words of a heading differ in their roles, the first of these counts."""

    PREDICTION = auto()
    REFERENCE = auto()
    ASIDE = auto()
    """No caption: a prompt, a setting, keywords, a model's reasoning or a grader's comment."""
    OUTPUT = auto()
    """A prediction, except in instruction data, where it is the answer to learn."""
    CAPTION = auto()
    """A prediction or a reference, depending on how the file is used."""
    NAME = auto()
    N_BEST = auto()


_GRADER = r"judg\w+|grad(?:er|ing)|critic|critique|review\w*|evaluator|verdict|feedback"
_WORDS = {
    Role.PREDICTION: r"m?(pred|hyp|cand)[so]?|predict(s|ed|ions?)?|hypothes[ie]s|candidates?|gen"
    r"|generat(ed|ions?)|decoded",
    Role.REFERENCE: r"m?refs?|references?|gts?|(ground)?truths?|true|gold|targets?|tgt|labels?"
    r"|expected|solution|actual|original|human|real|correct|annotat\w+",
    Role.ASIDE: r"prompts?|instructions?|questions?|query|inputs?|user|task|think(ing)?|thoughts?"
    r"|reason(ing)?|rationale|explanation|keywords?|tags?|class(es)?|category|notes|comments?"
    r"|remarks?|errors?|exception|status|refusal|args|arguments|kwargs|params|configs?|settings"
    r"|dataset|split|subset|licen[cs]es?|lang(uage)?|version|(log|m?l)probs?|scores?|time"
    rf"|provenance|windows|eval|assessment|rating|{_GRADER}",
    Role.OUTPUT: r"outputs?|resps?|responses?|completions?",
    Role.CAPTION: r"caps?|captions?|te?xts?|sent(ence)?s?|tokens|answers?|assistant|results?|reply"
    r"|content",
    Role.NAME: r"f?names?|file(name)?s?|u?ids?|keys?|paths?|audios?|wavs?|clips?|utt|videos?",
}
_FILLERS = ("model", "ground", "mult", "filtered", "final", "message")
CAPTION_ROLES = (Role.PREDICTION, Role.OUTPUT, Role.CAPTION, Role.REFERENCE)


def heading_key(heading: str) -> str:
    """pandas and aacsel rename repeated headings to caption.1, caption.2..."""
    return folded(re.sub(r"\.\d+$", "", heading))


def headed(headings: Iterable[str], *keys: str) -> str | None:
    """The heading that is the first of `keys`, however it is spelt."""
    present = {heading_key(heading): heading for heading in reversed(list(headings))}
    return next((present[key] for key in keys if key in present), None)


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?i)captions?(?!i)|^model(?!s)", r" \g<0> ", heading)
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", spaced)]


@lru_cache(maxsize=1024)
def _word_role(word: str) -> Role | None:
    return next((role for role in _WORDS if re.fullmatch(_WORDS[role], word)), None)


@lru_cache(maxsize=1024)
def role(heading: str) -> Role | None:
    """Of a nested heading, the innermost part that says more than "caption" decides."""
    parts, words = heading.split("."), _words(heading)
    if not words or words[-1] == "model" or any(re.fullmatch(_GRADER, word) for word in words):
        return Role.ASIDE if words else None
    if heading_key(heading) in NAME_KEYS or _word_role(words[-1]) is Role.NAME:
        return Role.NAME
    if any(folded(part) in ("nbest", "samples") for part in parts):
        return Role.N_BEST
    if re.fullmatch(r"cap(tion)?\d+", folded(parts[-1])):
        return Role.REFERENCE
    for own in filter(None, map(_words, reversed(parts))):
        roles = set(map(_word_role, own))
        said = next((role for role in Role if role in roles), None)
        if _word_role(own[-1]) is Role.ASIDE:  # As in `pred_keywords`.
            return Role.ASIDE
        if said in (Role.OUTPUT, Role.CAPTION) and ("model" in own or "llm" in own):
            return Role.PREDICTION
        if said not in (None, Role.CAPTION, Role.NAME):
            return said
    return Role.CAPTION if Role.CAPTION in map(_word_role, words) else None


def ends_in_caption_word(heading: str) -> bool:
    """`qwen_output` and `outputs.text` do. `output_format` and `pred_label` are something else."""
    last = "".join(_words(heading)[-1:])
    return _word_role(last) in CAPTION_ROLES and not last.startswith("label")


@lru_cache(maxsize=1024)
def standard_role(heading: str) -> Role | None:
    """The role of a heading that says nothing else: `prediction`, but not `old_prediction`."""
    if heading_key(heading) in NAME_KEYS:
        return Role.NAME
    numbered = role(heading) is not Role.REFERENCE and re.search(r"\d", heading_key(heading))
    known = all(word in _FILLERS or _word_role(word) in CAPTION_ROLES for word in _words(heading))
    return role(heading) if known and not numbered and role(heading) in CAPTION_ROLES else None
