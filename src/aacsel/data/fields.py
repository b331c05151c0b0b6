"""The fields of a caption file that the user names."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from aacsel.api import AacselError
from aacsel.data.folders import folded
from aacsel.data.headings import heading_key
from aacsel.data.tables import Table
from aacsel.support import settings


@dataclass(frozen=True)
class FieldNames:
    """The fields that the user named. The others are chosen by their values."""

    name_field: str | None = None
    caption_field: str | None = None
    reference_field: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, name: str | None, caption: str | None, references: str | Sequence[str] | None
    ) -> FieldNames:
        return cls(
            name, caption, (references,) if isinstance(references, str) else tuple(references or ())
        )

    def over(self, stored: FieldNames) -> FieldNames:
        """A command's own, and otherwise those of ensembles.toml."""
        return replace(stored, **self.to_table())

    def for_predictions(self, references: object) -> FieldNames:
        """Where the references have a file of their own, `reference_field` is for that alone."""
        return self if references is None else replace(self, reference_field=())

    def to_table(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

    @property
    def given(self) -> list[str]:
        names = (self.name_field, self.caption_field, *self.reference_field)
        return [name for name in names if name is not None]

    def within(self, table: Table) -> FieldNames:
        """Those that the table has. The files of one command need not share a layout."""

        def kept(name: str | None) -> str | None:
            return name if name is not None and headings_named(table.columns, name) else None

        references = self.reference_field if any(map(kept, self.reference_field)) else ()
        return FieldNames(kept(self.name_field), kept(self.caption_field), references)

    def require_in(self, tables: Sequence[Table]) -> None:
        headings = list(dict.fromkeys(heading for table in tables for heading in table.columns))
        for name in self.given:
            if not headings_named(headings, name):
                sources = ", ".join(table.source for table in tables[:3])
                raise AacselError(f"{sources}: {settings.unknown('field', name, headings)}")


INFERRED = FieldNames()


def headings_named(headings: Collection[str], name: str) -> list[str]:
    """The fields that a user means by `name`, which may be the start or end of a nested one."""
    key = folded(name)
    tests = (
        lambda heading: heading == name,
        lambda heading: key in (heading_key(heading), folded(heading)),
        lambda heading: folded(heading.rpartition(".")[2]) == key,
        lambda heading: heading.casefold().startswith(f"{name.casefold()}."),
    )
    return next(filter(None, (list(filter(test, headings)) for test in tests)), [])
