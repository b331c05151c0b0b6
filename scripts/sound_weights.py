"""Weigh words for `coverage` by their inverse document frequency, in the package's weights.txt.

python scripts/sound_weights.py [../shared/data]
"""

import csv
import math
import sys
from collections import Counter, defaultdict
from pathlib import Path

from aacsel.scoring.sounds.mentions import asserted
from aacsel.scoring.sounds.vocabulary import RAREST, WEIGHTS

CORPORA = ("clotho/clotho_captions_development.csv", "audiocaps/train.csv")
HEADER = """\
# By scripts/sound_weights.py, from the training captions of Clotho (Drossos, Lipping and Virtanen)
# and AudioCaps (Kim et al.). Each line has a weight, then the words that have it.
"""


def main(data):
    shares = Counter()
    for name in CORPORA:
        with (data / name).open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        texts = [text for row in rows for key, text in row.items() if key.startswith("caption")]
        for text in texts:
            for lemma in {word.lemma for word in asserted(text)}:
                shares[lemma] += 1 / len(texts) / len(CORPORA)
    words = defaultdict(list)
    for lemma, share in sorted(shares.items()):
        if (weight := round(-math.log(share + math.exp(-RAREST)), 1)) < RAREST - 0.5:
            words[weight].append(lemma.replace(" ", "_"))
    lines = (f"{weight} {' '.join(words[weight])}\n" for weight in sorted(words))
    WEIGHTS.write_text(HEADER + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
