"""Choose the fields that hold predictions and references: by heading first, then by value."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from aacsel.api import AacselError
from aacsel.data.fields import headings_named
from aacsel.data.folders import folded
from aacsel.data.headings import Role, ends_in_caption_word, headed, role, standard_role
from aacsel.data.tables import Table
from aacsel.data.texts import SUBWORD_MARK, Column, Kind, letters_in, texts_in
from aacsel.support.spelling import setting

References = Mapping[str, Sequence[str]]
_OF_A_MODEL = (Role.PREDICTION, Role.OUTPUT)
_LAST_RESORT = (4, True, True)
_JOINT = re.compile(r"[|;\n]|\. ")
_NO_MARKS = str.maketrans("", "", string.punctuation + string.whitespace)
_MOST_PROMPTS = 20
_MOST_COMPARED, _CLIPS_COMPARED = 12, 200


class CaptionFields:
    """The fields of a table that has so many `clips`, other than that of its names."""

    def __init__(self, table: Table, name: str | None, clips: int) -> None:
        self._table, self._clips = table, clips
        self._columns = {heading: c for heading, c in table.columns.items() if heading != name}
        self.copies: list[str] = []
        """The fields that were ruled out as predictions, since they repeat the references."""

    def named(self, fields: Sequence[str]) -> list[str]:
        """Those that the user means. The start of a nested heading stands for its captions."""
        found = []
        for named in (headings_named(self._table.columns, field) for field in fields):
            found += [h for h in named if ends_in_caption_word(h) and "tokens" not in h] or named
        return list(dict.fromkeys(found))

    def prediction(self, truth: Callable[[], References]) -> str:
        """`truth` gives the other file's references, as far as they are known."""
        ranks = {h: rank for h in self._columns if (rank := self._as_prediction(h))}
        copies = self.copies = self._repeating(ranks, truth()) if len(ranks) > 1 else []
        if any(ranks[heading][0] == 0 for heading in copies):
            # A model may be that good, so only another field of captions rules it out.
            ranks = {h: ranks[h] for h in ranks if ranks[h][0] < 3 or self._varies(h)}
        ranks = {h: rank for h, rank in ranks.items() if h not in copies} or ranks
        best = [heading for heading in ranks if ranks[heading] == min(ranks.values())]
        is_guess = self._table.has_header and not any(role(h) or self._answers(h) for h in best)
        if not best or (is_guess and not copies):
            raise self._none_found(Role.PREDICTION)
        chosen = self.only(best)
        others = (h for h in ranks if self._varies(h) and not _is_raw(self._columns[h]))
        if _is_raw(self._columns[chosen]):
            return next((heading for heading in others if self._is_within(heading, chosen)), chosen)
        return chosen

    def _as_prediction(self, heading: str) -> tuple[int, bool, bool] | None:
        """Lower is better. A run that failed has no sentences, so the heading counts first."""
        said, kind = role(heading), self._columns[heading].kind
        is_plain, answers = ends_in_caption_word(heading), self._answers(heading)
        if said in (Role.REFERENCE, Role.ASIDE, Role.NAME) or kind is Kind.FILE_NAMES:
            return None
        if kind is Kind.NUMBERS:  # Token ids.
            return _LAST_RESORT if is_plain else None
        is_void = said is Role.PREDICTION and kind is Kind.EMPTY
        if said in _OF_A_MODEL and (is_plain or answers or is_void):
            return (_OF_A_MODEL.index(said), False, not standard_role(heading))
        is_caption = is_plain and "cap" in heading.lower()
        if not is_caption and (kind is Kind.PROMPTS or (kind is Kind.WORDS and not is_plain)):
            return None if self._table.has_header else _LAST_RESORT
        # `text` is as often a prompt, and `result` a status.
        is_vague = kind is Kind.WORDS or re.search("(?i)te?xt|tokens", heading)
        level = 2 if said is Role.CAPTION and (is_caption or (is_plain and not is_vague)) else 3
        return (level, not answers, not standard_role(heading))

    def _repeating(self, headings: Collection[str], truth: References) -> list[str]:
        """The fields whose texts are mostly references."""
        own = [c for h, cells in self._columns.items() if role(h) is Role.REFERENCE for c in cells]
        known = set(map(_bare, chain(*map(texts_in, own), *truth.values()))) - {""}
        few = min(self._clips / 2, 5)  # A model that always says the same may say a reference.

        def repeats(heading: str) -> bool:
            texts = ["".join(texts_in(cell)[:1]) for cell in self._columns[heading].distinct]
            count = sum(_is_among(text, known) for text in texts)
            return count > max(min(len(texts), len(truth) or len(texts)) / 2, few)

        return list(filter(repeats, headings)) if known else []

    def only(self, headings: Sequence[str]) -> str:
        """The one field of predictions, if the others copy it, or hold it among beams or tags."""
        single = [h for h in headings if not self._columns[h].holds_lists] or headings
        # Of a Chinese caption and its tokens, only those have words to score.
        single = sorted(single, key=lambda h: (self._columns[h].is_unspaced, "token" in h))
        for heading in single[:_MOST_COMPARED]:
            others = [other for other in single if other != heading]
            may_be_cut = role(heading) in _OF_A_MODEL and any(self._columns[heading].texts)
            is_whole = may_be_cut or all(self._is_within(other, heading) for other in others)
            if is_whole and all(self._is_within(heading, other) for other in others):
                return heading
        raise self._tie(single, Role.PREDICTION)

    def references(self, prediction: str | None) -> list[str]:
        """Beside a `prediction` there may be none, since only their headings can mark them."""
        ranks = {h: rank for h in self._columns if (rank := self._as_reference(h, prediction))}
        if not ranks and prediction is None:
            raise self._none_found(Role.REFERENCE)
        families = [self._family(h, prediction) for h in sorted(ranks, key=ranks.__getitem__)]
        families = list(dict.fromkeys(families))[:_MOST_COMPARED]
        chosen: list[tuple[str, ...]] = []
        for own in (f for f in families if min(ranks.values()) in map(ranks.get, f)):
            # A harness may keep one reference at the top, and all of them elsewhere.
            wider = (f for f in families if self._covers(f, own) and not self._covers(own, f))
            widest = next(wider, own)
            chosen += [] if any(self._covers(other, widest) for other in chosen) else [widest]
        found = [heading for family in chosen for heading in family]
        if len(chosen) < 2 or all(standard_role(heading) is Role.REFERENCE for heading in found):
            return found
        if prediction is None:
            raise self._tie([family[0] for family in chosen], Role.REFERENCE)
        return []

    def _as_reference(self, heading: str, prediction: str | None) -> tuple[int, bool, bool] | None:
        cells, said = self._columns[heading], role(heading)
        is_plain = bool(standard_role(heading) and re.search("(?i)cap|ref|truth|^gt", heading))
        is_text = cells.kind not in (Kind.NUMBERS, Kind.FILE_NAMES, Kind.EMPTY)
        fits = (is_plain and is_text) or self._varies(heading)
        if heading == prediction or said not in (Role.REFERENCE, Role.CAPTION, Role.OUTPUT, None):
            return None
        if said is Role.OUTPUT:  # Instruction data's answer to learn: unlike a system's, several.
            several = sum(len(texts_in(cell)) for cell in cells.distinct) > 1.5 * self._clips
            fits &= several and "." not in heading and not headed(self._columns, "rank", "sample")
        if prediction and fits and said is not Role.REFERENCE:
            # Beside `prediction`, a plain `caption` is the truth. Beside `caption`, a list is.
            by_contrast = role(prediction) in _OF_A_MODEL or cells.holds_lists
            fits = bool(said) and by_contrast and not self._is_within(heading, prediction)
        is_headed = standard_role(heading) in (Role.REFERENCE, Role.CAPTION)
        is_possible = is_headed or not self._table.has_header
        if not fits and (prediction or not is_possible or cells.kind is Kind.PROMPTS):
            return None
        levels = {Role.REFERENCE: 0, Role.CAPTION: 1}  # Beside a caption, labels are classes.
        level = 2 if "label" in heading.lower() else levels.get(said or Role.OUTPUT, 3)
        return (level + 4 * (not fits), cells.is_unspaced, not is_plain)

    def _family(self, heading: str, prediction: str | None) -> tuple[str, ...]:
        """Numbered or lettered fields belong together, whatever the few cells of the last hold."""
        own = [h for h in self._columns if h != prediction and _stem(h) == _stem(heading)]
        own = [h for h in own if role(h) or self._columns[h].words]
        # Beside caption_1, a plain caption is a prediction. Beside caption_2 it is the first.
        if any(re.search(r"[^.\d]0?[01]$", other) for other in own):
            own = [other for other in own if re.search(r"\d", other)]
        return tuple(own) if heading in own else (heading,)

    def rivals(self, chosen: Sequence[str], prediction: str | None) -> list[str]:
        """Other fields of captions, which only their headings ruled out."""
        could_be = (Role.CAPTION, *((*_OF_A_MODEL, None) if prediction else (Role.REFERENCE,)))
        others = [h for h in self._columns if h not in chosen and role(h) in could_be]
        if prediction:  # It may have been cut from a raw field, or stand beside one that failed.
            others = [h for h in others if not _is_raw(self._columns[h])]
        void = [h for h in others if prediction and standard_role(h) and not self._columns[h].texts]
        return void + [h for h in others if self._varies(h) and not self._covers(chosen, [h])]

    def _answers(self, heading: str) -> bool:
        return self._columns[heading].kind is Kind.FAILURES or self._varies(heading)

    def _varies(self, heading: str) -> bool:
        """Sentences that differ by clip, as opposed to labels or to a few prompts in turn."""
        cells = self._columns[heading]
        is_plain = "cap" in heading.lower() or not self._table.has_header
        lists = sum(len(t.split()) < 2 * (t.count(",") + 1) for t in cells.texts if "," in t)
        is_varied = len(cells.distinct) > min(self._clips / 2, _MOST_PROMPTS)
        return is_varied and cells.words >= 3 - is_plain and lists <= len(cells.texts) / 2

    def _rows(self, *sides: Sequence[str]) -> Iterator[tuple[set[str], ...]]:
        """Row by row, the texts under each side's headings."""
        cells = (map(letters_in, *(self._columns[heading] for heading in side)) for side in sides)
        return zip(*cells, strict=True)

    def _covers(self, wide: Sequence[str], narrow: Sequence[str]) -> bool:
        return wide == narrow or all(ours >= theirs for ours, theirs in self._rows(wide, narrow))

    def _is_within(self, part: str, whole: str) -> bool:
        """Whether one field is a copy of another, or was cut from it."""
        rows = self._rows([part], [whole])
        return all(any(text in other for other in theirs) for ours, theirs in rows for text in ours)

    def _tie(self, headings: Sequence[str], wanted: Role) -> AacselError:
        shown = (f"{h!r} ({''.join(self._columns[h].texts[:1])!r:.50})" for h in headings[:5])
        problem = f"{' and '.join(shown)} could each be the {wanted.name.lower()}s. Name"
        return AacselError(f"{self._table.source}: {problem} the field with {flag_for(wanted)}.")

    def _none_found(self, wanted: Role) -> AacselError:
        roles = {role(heading) for heading in self._columns if ends_in_caption_word(heading)}
        found = ", ".join(repr(heading[:30]) for heading in list(self._table.columns)[:8])
        problem = f"no captions found under {found}. Name"
        if wanted is Role.PREDICTION and Role.REFERENCE in roles:
            refs = setting("refs")
            problem = f"holds references but no prediction. Pass references with {refs}, or name"
        elif wanted is Role.REFERENCE and roles.intersection(_OF_A_MODEL):
            problem = "holds a prediction but no references. If it has some, name"
        return AacselError(f"{self._table.source}: {problem} the field with {flag_for(wanted)}.")


def are_references(captions: Mapping[str, str], references: References) -> bool:
    """Whether nearly all are their own clips' references, and too varied for a model's work.

    A model may learn the few captions of a set that is captioned by class.
    """
    clips = sorted(references.keys() & captions)[:: 1 + len(captions) // _CLIPS_COMPARED]
    copies = [captions[c] for c in clips if _is_among(captions[c], {*map(_bare, references[c])})]
    return len(copies) >= 0.9 * len(clips) and len(set(copies)) > max(3, len(clips) / 2)


def _is_among(text: str, bare: Collection[str]) -> bool:
    """Whole, or as the first of several joined."""
    return _bare(text) in bare or _bare(_JOINT.split(text)[0]) in bare


def _bare(text: str) -> str:
    return text.casefold().translate(_NO_MARKS)


@lru_cache(maxsize=2048)
def _stem(heading: str) -> str:
    return re.sub(r"\d+", "", folded(re.sub(r"[_ ][A-Za-z]$", "", heading)))


def _is_raw(cells: Column) -> bool:
    """Whether it has its captions in pieces, after a prompt, in tags or among beams."""
    is_marked = any(SUBWORD_MARK.search(t) or "</" in t or "<|" in t for t in cells.texts)
    return is_marked or cells.kind is Kind.PROMPTS or cells.holds_lists


def flag_for(wanted: Role) -> str:
    return setting("caption_field" if wanted is Role.PREDICTION else "reference_field")
