"""An example strategy: `aacsel select --strategy fluent --max-flagged 0.02`."""

from dataclasses import dataclass

from aacsel.api import AacselError, Choice, Component, Pool, hookimpl, option


@dataclass(frozen=True)
class Options:
    max_flagged: float = option(0.05, help="The highest share of flagged captions to accept.")


def choose(pool: Pool, options: Options) -> Choice:
    ranked = pool.ranked("fer")
    members = [model.name for model in ranked if model.scores["fer"] <= options.max_flagged]
    if not members:
        raise AacselError("No model is that fluent. Raise --max-flagged.")
    reason = f"over {options.max_flagged:.1%} of its captions are flagged"
    return Choice(members, excluded={model.name: reason for model in ranked[len(members) :]})


@hookimpl
def aacsel_strategies() -> list[Component]:
    return [
        Component("fluent", "Models with few broken captions.", "aacsel_fluent:choose", Options)
    ]
