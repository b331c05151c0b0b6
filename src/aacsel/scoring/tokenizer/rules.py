"""The kinds of token, as patterns over a text's shape (see `characters`).

At each position the longest match wins, and the earlier rule wins a tie. Where a pattern has a
group, the group is the token, and the rest is context that counts only toward the length.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache
from string import ascii_lowercase

from aacsel.scoring.tokenizer import characters as kinds


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The words that the Java tokeniser treats specially, found by running word lists through it.
FUSED = _words("cannot gimme gonna gotta lemme wanna")
"""Each is two tokens, split after the third letter."""

TITLES = _words(
    """a.k.a adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col cpl dept det dr
    drs elec ens ft gen gov govs hon insp invt jos lieut lt maj messrs mfg mlle mme mr mrs ms msgr
    mt mtg natl pfc ph pres prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt supts
    treas vs wm"""
)
"""Abbreviations that keep their period unless a letter follows it."""

ABBREVIATIONS = _words(
    """al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak dec
    ed.d esq est etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich
    minn mo mon mont neb nev nov oct okla penn ph.d plc ppte ppty pte ptes pty ptys rd rt sep sept
    seq sq sr sys tel tenn thu thurs tue tues univ va vt wed wis wisc wyo"""
)
"""Abbreviations that keep their period unless two letters follow it."""

CAPITALISED_ABBREVIATIONS = _words("ark az del ill la mass miss ore pa tex wash")
"""Like `ABBREVIATIONS`, but only with a capital: "Miss." against "a near miss."."""

NUMBER_ABBREVIATIONS = _words("art ca fig figs no nos op pp prop")
"""Abbreviations that keep their period before a number."""

SENTENCE_OPENERS = _words(
    """a about according additionally after an as at but earlier he her here however if in it last
    many more mr. ms. now once one other our she since so some such that the their then there these
    they this we what when while yet you"""
)
"""With a capital, these show that a letter and a period before them end a sentence."""

FILE_EXTENSIONS = _words(
    """bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php
    pl png ppt ps py sql tar txt wav x xml zip"""
)

ELISIONS = _words("c'mon cont'd. e'er ev'ry li'l nat'l nor'easter o'o s'mores")
"""Words that stay whole although no general rule keeps their apostrophe."""

MAY_KEEP_PERIOD = TITLES | ABBREVIATIONS | CAPITALISED_ABBREVIATIONS | set(ascii_lowercase)


_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": "''", "&apos;": "'", "&nbsp;": ""}
_ENTITIES |= {"&mdash;": "--", "&ndash;": "--", "&md;": "--"}
_SYMBOL_SPELLINGS = str.maketrans(_BRACKETS | kinds.SPELLINGS)
_QUOTE_SPELLINGS = str.maketrans(kinds.QUOTES)

_ASCII_ALNUM = "[A-Za-z0-9]"
_LETTER = f"[A-Za-z{kinds.LETTER}]"
_ALNUM = rf"[A-Za-z\d{kinds.LETTER}]"
_ACCENTED = "&[aeiouAEIOU](?:acute|grave|uml);"
_WORD_START = f"(?:[A-Za-z{kinds.LETTER}{kinds.MARK}{kinds.SOFT_HYPHEN}]|{_ACCENTED})"
_WORD_PART = rf"(?:[A-Za-z\d{kinds.LETTER}{kinds.MARK}{kinds.SOFT_HYPHEN}]|{_ACCENTED})"
_WORD = f"{_WORD_START}{_WORD_PART}*(?:[.!?]{_WORD_START}{_WORD_PART}*)*"
_APOSTROPHE = "(?:['’]|&apos;)"
_LOOSE_APOSTROPHE = "(?:['’`‘‛]|&apos;)"
_CLITIC = f"{_APOSTROPHE}(?i:[smd]|re|ve|ll)"
_NOT = f"[nN]{_LOOSE_APOSTROPHE}[tT]"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])+"
_NAME_PART = f"(?:[dDlLoO]{_LOOSE_APOSTROPHE}{_ALNUM})?{_ALNUM}+"
_COMPOUND = f"{_NAME_PART}(?:[-_{kinds.HYPHEN}]{_NAME_PART})*"
_DOTTED_COMPOUND = (
    f"{_ASCII_ALNUM}[A-Za-z0-9.,{kinds.SOFT_HYPHEN}]*"
    rf"(?:-(?:{_INITIALS}\.|[A-Za-z0-9{kinds.SOFT_HYPHEN}]+))+"
)
_CAPITALS = r"[A-Z]+(?:(?:&amp;|[&+])[A-Z]+)+"
_SLASHED_PART = f"{_ASCII_ALNUM}+(?:-[A-Za-z]+){{0,2}}"
_NEVER_IN_ADDRESS = r' "<>|()'
_PATH = f"[^{_NEVER_IN_ADDRESS}]+[^{_NEVER_IN_ADDRESS}{{}}.,!?-]"
_TAG_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*"
_EYE = "[-^x=~<>']"


def _any_of(choices: Iterable[str]) -> str:
    return "(?i:" + "|".join(map(re.escape, sorted(choices, key=lambda c: (-len(c), c)))) + ")"


def _capitalised(choices: Iterable[str]) -> str:
    return f"(?=[A-Z]){_any_of(choices)}"


def _word(text: str) -> str:
    return text.replace(kinds.SOFT_HYPHEN, "") or "-"


def _quotes(text: str) -> str:
    return text.replace("&apos;", "'").translate(_QUOTE_SPELLINGS)


def _ampersands(text: str) -> str:
    return text.replace("&amp;", "&")


def _unbroken(text: str) -> str:
    return text.replace(" ", "\xa0")


def _parentheses(text: str) -> str:
    return _unbroken(text).replace("(", "-lrb-").replace(")", "-rrb-")


def _dropped(text: str) -> str:
    return ""


@cache
def rules() -> list[tuple[re.Pattern[str], Callable[[str], str]]]:
    """Each with what spells its token. Compiled on first use, as plain captions need none."""
    fused = "|".join(f"{word[:3]}(?={word[3:]})" for word in sorted(FUSED))
    strong = f"{_any_of(ABBREVIATIONS)}|{_capitalised(CAPITALISED_ABBREVIATIONS)}"
    file_name = rf"{_WORD_PART}+(?:\.{_WORD_PART}+)*\.{_any_of(FILE_EXTENSIONS)}"
    area_code = r"\([0-9]{2,3}\) ?|\+{0,2}(?:[0-9]{2,4}[- ])?[0-9]{2,4}[- ]"
    attribute = f""" +{_TAG_NAME}(?: *= *(?:"[^"]*"|'[^']*'))?"""
    www = rf"(?i:www)\.(?:[^{_NEVER_IN_ADDRESS}{{}}.,!?]+\.)+[A-Za-z]{{2,4}}"
    site = rf"(?:[^{_NEVER_IN_ADDRESS}{{}}!?$'`,-_]+\.)+(?i:com|net|org|edu)"
    mail_part = f"[^{_NEVER_IN_ADDRESS}{{}}.]+"
    mail = rf"{_ASCII_ALNUM}[^{_NEVER_IN_ADDRESS}{{}}]*@{mail_part}(?:\.{mail_part})*"
    symbols = re.escape("".join([*_BRACKETS, *kinds.SPELLINGS]))
    table: list[tuple[str, Callable[[str], str]]] = [
        # Words and clitics
        (f"(?i:({fused})(?:not|na|ta|me))", str),
        ("(?i:('t)(?:is|was))", str),
        (f"({_WORD}){_CLITIC}", _word),
        (f"([A-Za-z{kinds.SOFT_HYPHEN}]*[A-MO-Za-mo-z]{kinds.SOFT_HYPHEN}*){_NOT}", _word),
        (_WORD, _word),
        (f"{_APOSTROPHE}(?i:n{_APOSTROPHE}|em|till?|cause|[2-9]0s)", str),
        (f"({_APOSTROPHE}[0-9][0-9]) ", str),
        (f"(?i:dunkin|somethin|ol|[djl]){_APOSTROPHE}", str),
        (f"([yY]{_APOSTROPHE}){_LETTER}", str),
        (f"[A-HJ-XZn]{_LOOSE_APOSTROPHE}{_LETTER}{{2,}}", str),
        (f"{_LETTER}+[aeiouyAEIOUY]{_LOOSE_APOSTROPHE}[aeiouA-Z]{_LETTER}*", str),
        (f"{_any_of(ELISIONS)}|(?i:c{_APOSTROPHE}est|o{_LOOSE_APOSTROPHE}o)", str),
        (f"({_CLITIC}|{_NOT})[^A-Za-z]", _quotes),
        # A straight quote that opens a word is no apostrophe.
        ("(')[A-Za-z][^ ]", _dropped),
        (f"{_CLITIC}|{_NOT}", _quotes),
        (f"{_APOSTROPHE}[nN]", str),
        # Abbreviations
        (rf"((?:{strong})\.).{{0,2}}", str),
        (rf"([A-Za-z])\. {_capitalised(SENTENCE_OPENERS)} ", str),
        (rf"(?:{_INITIALS}|{_any_of(TITLES)}|[A-Za-z])\.", str),
        (rf"({_any_of(NUMBER_ABBREVIATIONS)}\.) ?\d", str),
        # Any word counts as an abbreviation when its period is followed by a comma or the like.
        *[
            (rf"({stem}\.)[,;:、]", _word)
            for stem in (_WORD, _COMPOUND, _DOTTED_COMPOUND, _CAPITALS)
        ],
        # Compounds and numbers
        (_COMPOUND, str),
        (_DOTTED_COMPOUND, _word),
        (rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}", str),
        (_CAPITALS, _ampersands),
        (r"(?i:anti-|pro-|c\+\+|[cf]#|s&p-500|-[lr][rsc]b-)|[A-Z]*\$", str),
        (f"({file_name})[ .,!?]", str),
        (rf"[-+]?(?:\d*(?:[.,:{kinds.SOFT_HYPHEN}]\d+)+|\d+)", _word),
        (r"(?:\d{1,4}[- ])?\d{1,4}(?:\\?/|⁄)\d{1,4}", _unbroken),
        (r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}", str),
        (f"(?:{area_code})[0-9]{{3,4}}[- ]?[0-9]{{3,5}}", _parentheses),
        (f"[⁺⁻₊₋]?(?:{kinds.SUPERSCRIPT}+|{kinds.SUBSCRIPT}+)", str),
        # The web
        (f"<(?:[!?][A-Za-z-][^>]*|{_TAG_NAME}(?:{attribute})* */?|/{_TAG_NAME}) *>", _unbroken),
        (f"(?i:https?)://[^{_NEVER_IN_ADDRESS}{{}}]+[^{_NEVER_IN_ADDRESS}{{}}.,!?-]", str),
        *[(f"{host}(?:/{_PATH})?", str) for host in (www, site)],
        (f"<?{mail}>?", str),
        (f"@[A-Za-z_][A-Za-z0-9_]*|#{_WORD_START}+|&#[0-9]+;", str),
        (_any_of(_ENTITIES), lambda text: _ENTITIES[text.lower()]),
        (r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", _parentheses),
        (rf"{_EYE}_{_EYE}|\((?:{_EYE}[_.]?{_EYE}|[\^x=~<>']-[\^x=~<>'`])\)", _parentheses),
        # Punctuation
        (r"\.{3,5}|\.(?: \.){2,4}|''|\"", _dropped),
        (f"[`„‚‟{''.join(kinds.QUOTES)}]{{1,2}}", _quotes),
        (r"-{5,}|[!?]+|\*+|(?:\\\*){1,3}|_+|#+|@+|<<|>>", str),
        ("-{1,4}", _dropped),
        (f"[{symbols}]", lambda text: text.translate(_SYMBOL_SPELLINGS)),
        (f"[!-~⁄⁺⁻₊₋、{kinds.SYMBOL}]", str),
        (".", _dropped),
    ]
    return [(re.compile(pattern), spell) for pattern, spell in table]
