"""WordNet through nltk: the user's own nltk_data, else the copy that `aacsel setup` fetched."""

from __future__ import annotations

import io
import warnings
import zipfile
import zlib
from contextlib import suppress
from typing import Any

from aacsel.api import AacselError
from aacsel.scoring.official.parts import PARTS, files_problem, parts_folder

_FOLDER, _ARCHIVE = "corpora/wordnet", "corpora/wordnet.zip/wordnet/"
_UNREADABLE = "{}: nltk cannot read this WordNet ({}). Remove it, and run `aacsel setup wordnet`."
_DAMAGE = (OSError, ValueError, EOFError, LookupError, zipfile.BadZipFile, zlib.error)


def own_copy() -> Any:
    """nltk's pointer to a WordNet in the folders that it searches by itself, or None."""
    import nltk

    folders = [folder for folder in nltk.data.path if folder != str(parts_folder() / "wordnet")]
    for name in (_FOLDER, _ARCHIVE):
        with suppress(*_DAMAGE):
            return nltk.data.find(name, folders)
    return None


def _fetched_copy() -> Any:
    import nltk

    if problem := files_problem(PARTS["wordnet"], checksums=True):
        raise AacselError(f'{problem} Or set the source of synonyms to "builtin".')
    if (folder := str(parts_folder() / "wordnet")) not in nltk.data.path:
        nltk.data.path.append(folder)  # nltk opens no file outside these.
    return nltk.data.find(_ARCHIVE, [folder])


def open_wordnet() -> Any:
    """nltk's reader, for English alone."""
    from nltk.corpus.reader.wordnet import WordNetCorpusReader, WordNetError
    from nltk.data import SeekableUnicodeStreamReader

    class Reader(WordNetCorpusReader):  # type: ignore[misc]
        def map_wn(self, version: str = "") -> None:
            """Only other languages need this map, which takes half of the time to load."""

        def open(self, file: str) -> Any:
            """In memory, since forked workers would share an open file's position."""
            with super().open(file) as opened:
                return SeekableUnicodeStreamReader(io.BytesIO(opened.stream.read()), "utf8")

    root: Any = "WordNet"
    try:
        root = own_copy() or _fetched_copy()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The multilingual functions")
            reader = Reader(root, None)
        reader.lemmas("sound")[0].count()  # Opens the files that nltk leaves until they are used.
    except (*_DAMAGE, WordNetError) as error:
        raise AacselError(_UNREADABLE.format(root, error)) from error
    return reader
