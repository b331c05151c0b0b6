"""Sort characters into the kinds that the Java tokeniser tells apart.

The rules match a text's *shape*, a string of the same length in which one stand-in replaces every
character of a kind. The tables come from running each 16-bit character through the Java tool.
"""

from __future__ import annotations

from functools import lru_cache

LETTER = "é"
MARK = "\u0301"
DIGIT = "\u0660"
SYMBOL = "§"
HYPHEN = "\u2010"
SOFT_HYPHEN = "\xad"
SUPERSCRIPT = "²"
SUBSCRIPT = "₂"
IGNORED = "\ufffd"

QUOTES = {"‘": "`", "‛": "`", "‹": "`", "’": "'", "›": "'", "“": "``", "«": "``"}
QUOTES |= {"”": "''", "»": "''"}
SPELLINGS = {"¢": "cents", "£": "#", "¤": "$", "₠": "$", "€": "$", "…": "..."}
SPELLINGS |= {"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
SPELLINGS |= dict.fromkeys("–—―", "--")

_SYMBOL_RANGES = """
    00a1 00a5-00a9 00ac 00ae-00b4 00b6-00b9 00bf 00d7 00f7 037e 0387 0589 05be 05c0 05c3 05c6
    05f3-05f4 0600-0603 0606-060c 0614 061b 061e-061f 066a 066d 06d4 0700-070d 07f6-07f8 0964-0965
    0e3f 0e4f 1fbd 2016-2017 201a 201e-2023 2030-2038 203b 203e-2042 2044 2070 2074-207e 2080-208e
    20a4 2100-2101 2103-2106 2108-2109 2114 2116-2118 211e-2123 2125 2127 2129 212e 213a-213b
    2140-2144 214a-214d 214f 2155-215e 2190-2bff 3001-3002 3012 30fb ff01-ff0f ff1a-ff20 ff3b-ff40
    ff5b-ff65 ffe0-ffe1 ffe5-ffe6
"""
_MARK_RANGES = """
    02c2-02c5 02d2-02df 02e5-02eb 02ed 02ef-036f 0375 0378-0379 0384-0385 03f6 0483-0487 055a-055f
    0591-05bd 05bf 05c1-05c2 05c4-05c5 05c7 0615-061a 064b-065e 0670 06d6-06e4 06e7-06ed 06fd-06fe
    070f 0711 0730-074c 07a6-07b0 07eb-07f3 0900-0903 093c 093e-094e 0951-0955 0962-0963 0981-0983
    09bc 09be-09c4 09c7-09c8 09cb-09cd 09d7 09e2-09e3 0a01-0a03 0a3c 0a3e-0a4f 0a81-0a83 0abc
    0abe-0acf 0b82 0bbe-0bc2 0bc6-0bc8 0bca-0bcd 0c01-0c03 0c3e-0c56 0d3e-0d44 0d46-0d48 0e31
    0e34-0e3a 0e47-0e4e 0eb1 0eb4-0ebc 0ec8-0ecd
"""


def shape(text: str) -> str:
    return text if text.isascii() else "".join(map(_stand_in, text))


@lru_cache(maxsize=2**16)
def _stand_in(character: str) -> str:
    if character > "\uffff":  # Java sees these, such as most emoji, as two halves and drops both.
        return IGNORED
    if character.isascii() or character in QUOTES or character in SPELLINGS:
        return character
    if character in "„‚‟⁄⁺⁻₊₋、" + SOFT_HYPHEN:
        return character
    if character in "\u058a\u2010\u2011":
        return HYPHEN
    if character in "⁰¹²³⁴⁵⁶⁷⁸⁹":
        return SUPERSCRIPT
    if character in "₀₁₂₃₄₅₆₇₈₉":
        return SUBSCRIPT
    if character.isalpha():
        return LETTER
    if character.isdecimal():
        return DIGIT
    if _within(character, _MARK_RANGES):
        return MARK
    return SYMBOL if _within(character, _SYMBOL_RANGES) else IGNORED


def _within(character: str, ranges: str) -> bool:
    """Ranges are four hexadecimal digits, or two such numbers with a hyphen between them."""
    code = f"{ord(character):04x}"
    return any(span[:4] <= code <= span[-4:] for span in ranges.split())
