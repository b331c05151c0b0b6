"""List WordNet 3.0's animals, vehicles, instruments and machines in the package's sources.txt."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from aacsel.scoring.sounds.vocabulary import COMMON, SOURCES, Vocabulary

# Each kind of source, as a word and the number of its noun sense, with the common sound that it
# counts as. The nearest one above a word decides.
KINDS = {
    ("dog", 1): "dog",
    ("domestic_cat", 1): "cat",
    ("horse", 1): "horse",
    ("cattle", 1): "cow",
    ("frog", 1): "frog",
    ("bird", 1): "bird",
    ("insect", 1): "insect",
    ("mammal", 1): "animal",
    ("reptile", 1): "animal",
    ("car", 1): "car",
    ("truck", 1): "truck",
    ("vessel", 2): "boat",
    ("aircraft", 1): "aircraft",
    ("self-propelled_vehicle", 1): "vehicle",
    ("wheeled_vehicle", 1): None,
    ("musical_instrument", 1): "music",
    ("gun", 1): "gunfire",
    ("machine", 1): "machine",
    ("appliance", 2): "machine",
    ("noisemaker", 1): None,
    ("homo", 2): False,  # People are mammals too, and common.txt has their sounds.
    ("computer", 1): False,
}
HEADER = (
    "# From WordNet 3.0 (see ../estimates/spice/WORDNET_LICENSE), by scripts/sound_sources.py.\n"
)


def rows(path):
    lines = path.read_text(encoding="ascii").splitlines()
    return [line.split() for line in lines if not line.startswith(" ")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary", type=Path, help="the folder of index.noun and index.sense")
    folder = parser.parse_args().dictionary

    senses = {row[0]: row[-int(row[2]) :] for row in rows(folder / "index.noun")}
    above = {
        row[0]: [row[i + 1] for i in range(row.index("|")) if row[i] == "@"]
        for row in rows(folder / "data.noun")
    }
    kinds = {senses[word][number - 1]: sound for (word, number), sound in KINDS.items()}
    uses, parts = defaultdict(Counter), defaultdict(set)
    for key, synset, _, count in rows(folder / "index.sense"):
        word, _, rest = key.partition("%")
        uses[word][synset] += int(count)
        parts[word].add(rest[0])

    def kind_of(synset):
        level = [synset]
        while level and not any(one in kinds for one in level):
            level = [parent for one in level for parent in above[one]]
        return next((kinds[one] for one in level if one in kinds), False)

    def mostly_means(word, synset):
        """In WordNet's tagged texts, or else because the word is nothing but a noun."""
        total = uses[word].total()
        return 2 * uses[word][synset] > total if total else parts[word] == {"1"}

    common, lines = Vocabulary([COMMON]), defaultdict(list)
    for word, (synset, *_) in senses.items():
        usable = word.isalpha() and len(word) > 2 and mostly_means(word, synset)
        if usable and kind_of(synset) is not False and not common.longest_at([word], 0)[0]:
            lines[synset].append(word)
    # A sound is named after the synonym that WordNet lists first.
    order = {row[0]: [word.lower() for word in row] for row in rows(folder / "data.noun")}
    table = []
    for synset, words in lines.items():
        name, *others = sorted(words, key=order[synset].index)
        wider = f" < {kind_of(synset)}" if kind_of(synset) else ""
        table.append(name + wider + (f": {name} {' '.join(others)}" if others else ""))
    SOURCES.write_text(HEADER + "\n".join(sorted(table)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
