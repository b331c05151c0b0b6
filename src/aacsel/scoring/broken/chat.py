"""What a chat model writes in place of a caption, or around one."""

from __future__ import annotations

import re

REFUSAL, BOILERPLATE = "refusal", "chat boilerplate"

_CANNOT = r"""(?:can\ ?not|can't|could\ ?not|couldn't|won't|will\ not|(?:unable|not\ able)\ to
    |not\ capable\ of|(?:lack|(?:do\ not|don't)\ have)\ the\ \w+\ (?:to|of))"""
_TASK = r"(?:hear|listen|process|access|analy[sz]|describ|help|assist|provid|play|open|ful|compl)"
_INPUT = r"(?:audio|clip|file|recording|attachment)"
# "I can't hear any rain" denies one sound, and "I can't hear what he says" hedges: neither refuses.
_REFUSAL = re.compile(
    rf"""\bi(?:'m|\ am)?\ (?:\w+ly\ )?{_CANNOT}\ (?:\w+ly\ )?
        (?:hear\w*(?=\ (?:\w+\ ){{0,3}}{_INPUT}|\ or\b|\ anything\W*$|\ sounds?\W*$|\W*$)
            (?!\ (?:\w+\ ){{1,2}}in\b)
        |(?!hear){_TASK}|do\ th|caption|transcrib|interpret|generat|perceiv)
    |\bi\ (?:do\ not|don't|did\ not|didn't)\ (?:have\ access|(?:see|have|receive)\ an?y?\ {_INPUT})
    |\b(?:as|i'm|i\ am)\ (?:just\ |only\ )?an?\ (?:ai\b|(?:large\ )?language\ model|text-\w+)
    |^\W*(?:(?:i'm|i\ am)\ (?:\w+\ )?sorry|sorry,|i\ apologi[sz]e|my\ apologies)
    |\b(?:please|could\ you|can\ you)\ (?:re-?)?(?:provide|upload|attach|share|send)\b
    |\bno\ {_INPUT}\ (?:\w+\ ){{0,3}}(?:provided|attached|uploaded|shared)""",
    re.VERBOSE,
)
_BOILERPLATE = re.compile(
    r"""^\W*(?:sure(?:\ thing)?|certainly|of\ course|absolutely|okay|ok|alright)\ ?[,!.:]
    |(?:^|[.!?,]\ )\W{0,9}(?:here(?:'s|\ is|\ are)|below\ is)\ (?:[\w-]+,?\ ){0,4}
        (?:captions?|descriptions?|summary|breakdown|analysis|what\ i)\b
    |^\W*(?:(?:audio\ )?caption|description|answer|assistant|response|output)\W{0,2}:
    |\b(?:let\ me\ know|feel\ free\ to|hope\ (?:this|that|it)\ helps|would\ you\ like)\b
    |\b(?:is\ there\ anything\ else|if\ you\ have\ any\ (?:\w+\ )?questions)\b
    |\bi(?:'d|'m|\ would|\ am)\ (?:be\ )?(?:happy|glad)\ to\b
    |<\|\w+\|>|\[/?inst\]|</?think>|```""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"(?<=[\w,] )[\"“][^\"“”]{1,300}[\"”]")


def chat_fault(text: str) -> str | None:
    """`REFUSAL`, `BOILERPLATE` or None. Quoted speech from the clip is neither."""
    text = _QUOTED.sub("", " ".join(text.lower().replace("’", "'").split()))
    if _REFUSAL.search(text):
        return REFUSAL
    return BOILERPLATE if _BOILERPLATE.search(text) else None
