"""Parts of speech for common words, from WordNet 3.0's index files."""

from collections import Counter, defaultdict
from pathlib import Path

PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
SENSE_TYPES = {"1": "n", "2": "v", "3": "a", "4": "r", "5": "a"}
COMMON_NOUN_FILES = {"05", "06", "11"}  # animals, artefacts and events: what makes sounds


def read_lexicon(folder: Path) -> dict[str, str]:
    """Lemma to its one or two commonest parts of speech. Rare words are left out, to save space."""
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    sound_sources = {
        fields[0] for fields in _records(folder / "data.noun") if fields[1] in COMMON_NOUN_FILES
    }
    wanted = set()
    for part, name in PARTS.items():
        for lemma, _, senses, *rest in _records(folder / f"index.{name}"):
            uses[lemma][part] += int(senses)
            is_source = part == "n" and rest[-1] in sound_sources and len(lemma) <= 9
            if part == "v" or int(senses) > 1 or is_source:
                wanted.add(lemma)
    for key, _, count in _records(folder / "cntlist.rev"):
        lemma, sense = key.split("%")
        if lemma in uses:
            uses[lemma][SENSE_TYPES[sense[0]]] += int(count)
            wanted.add(lemma)
    return {
        lemma: "".join(part for part, _ in uses[lemma].most_common(2))
        for lemma in sorted(wanted)
        if lemma.isalpha() and len(lemma) > 1
    }


def read_licence(folder: Path) -> str:
    """The notice that heads each index file, which must go with every copy."""
    lines = (folder / "index.verb").read_text(encoding="utf-8").splitlines()
    notice = [line.strip().partition(" ")[2] for line in lines if line.startswith(" ")]
    return "\n".join(line.strip() for line in notice) + "\n"


def _records(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.split() for line in lines if not line.startswith(" ")]
