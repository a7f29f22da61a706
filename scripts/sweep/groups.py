"""Faults, grouped by their symptom and by the choices that they cannot do without."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .trials import Symptom


@dataclass
class Group:
    number: int
    generator: str
    symptom: Symptom
    choices: dict[str, str]
    """Of the smallest member."""
    release: int
    """The minor release on which it was shrunk."""
    rules: list[str]
    """The codes of the rules that object to it on that release."""
    fails_on: list[int]
    tolerance: float
    slack: float
    count: int = 1

    @property
    def needs(self) -> dict[str, str]:
        return essential(self.choices)


def essential(choices: Mapping[str, str]) -> dict[str, str]:
    """Without the sizes and the random numbers, which differ among cases with one cause."""
    return {name: value for name, value in choices.items() if not name.startswith(("size of", "data"))}


@dataclass
class Findings:
    """What a sweep has found so far, and where it goes on."""

    folder: Path
    next_seed: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    groups: list[Group] = field(default_factory=list)

    @classmethod
    def open(cls, folder: Path) -> "Findings":
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "findings.json"
        if not path.exists():
            return cls(folder)
        saved = json.loads(path.read_text())
        groups = []
        for group in saved["groups"]:
            symptom = group["symptom"] | {"optimizers": tuple(group["symptom"]["optimizers"])}
            groups.append(Group(**group | {"symptom": Symptom(**symptom)}))
        return cls(folder, saved["next_seed"], Counter(saved["totals"]), groups)

    def save(self) -> None:
        groups = [asdict(group) for group in self.groups]
        draft = self.folder / "findings.draft"
        draft.write_text(json.dumps({"next_seed": self.next_seed, "totals": self.totals, "groups": groups}))
        draft.replace(self.folder / "findings.json")

    def crashing_optimizers(self) -> list[str]:
        crashes = [group.symptom for group in self.groups if group.symptom.effect == "crash"]
        return sorted({name for symptom in crashes for name in symptom.optimizers})

    def like(self, generator: str, symptom: Symptom) -> Iterator[Group]:
        """A symptom that names no optimizers is like one that names any."""
        for group in self.groups:
            own = group.symptom
            is_alike = (own.part, own.effect, own.message) == (symptom.part, symptom.effect, symptom.message)
            if group.generator == generator and is_alike and symptom.optimizers in ((), own.optimizers):
                yield group
