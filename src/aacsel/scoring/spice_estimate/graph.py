"""Scene graphs of uncertain tuples, and the F-score between two of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from aacsel.scoring.spice_estimate.parser import Tuples

Senses = frozenset[int | str]


@dataclass(slots=True, eq=False)
class Concept:
    """An object, an attribute or a predicate, with the chance that the official graph has it."""

    senses: Senses
    chance: float
    attributes: list[Concept] = field(default_factory=list)
    relations: dict[Concept, list[Concept]] = field(default_factory=dict)


class SceneGraph:
    def __init__(
        self, captions: Iterable[Tuples], senses: Callable[[str], Senses], *, merge: bool
    ) -> None:
        self.objects: list[Concept] = []

        def add(concepts: list[Concept], word: str, chance: float) -> Concept:
            wanted = senses(word)
            for concept in concepts:
                if concept.senses is wanted or (merge and not concept.senses.isdisjoint(wanted)):
                    if concept.senses is not wanted:
                        concept.senses |= wanted
                    concept.chance = max(concept.chance, chance)
                    return concept
            concepts.append(Concept(wanted, chance))
            return concepts[-1]

        for tuples in captions:
            for subject, target, predicate, chance in tuples.relations:
                node = add(self.objects, subject, chance)
                other = add(self.objects, target, chance)
                add(node.relations.setdefault(other, []), predicate, chance)
            for name, attribute, chance in tuples.attributes:
                add(add(self.objects, name, chance).attributes, attribute, chance)
            for name, chance in tuples.objects:
                add(self.objects, name, chance)
        self.size = sum(
            concept.chance
            for node in self.objects
            for group in ([node], node.attributes, *node.relations.values())
            for concept in group
        )


def f_score(candidate: SceneGraph, references: SceneGraph) -> float:
    def best(concept: Concept, others: Iterable[Concept]) -> float:
        return concept.chance * max(
            (other.chance for other in others if not other.senses.isdisjoint(concept.senses)),
            default=0.0,
        )

    matched = 0.0
    for node in candidate.objects:
        twins = [other for other in references.objects if not other.senses.isdisjoint(node.senses)]
        if not twins:
            continue
        matched += best(node, twins)
        for attribute in node.attributes:
            matched += best(attribute, (other for twin in twins for other in twin.attributes))
        for target, predicates in node.relations.items():
            offered = [
                other
                for twin in twins
                for twin_target, others in twin.relations.items()
                if not twin_target.senses.isdisjoint(target.senses)
                for other in others
            ]
            matched += sum(best(predicate, offered) for predicate in predicates)
    return 2 * matched / (candidate.size + references.size) if matched else 0.0
