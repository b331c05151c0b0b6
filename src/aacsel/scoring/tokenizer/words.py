"""The words that the Java tokeniser treats specially, found by running word lists through it."""

from string import ascii_lowercase


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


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
