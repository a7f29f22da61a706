"""The named choices that a graph is made from. They are all that is needed to make it again."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


class Unfit(Exception):
    """The choices do not make a valid graph."""


class Choices:
    """The first option of each choice is the plainest. Shrinking takes choices back to it."""

    def __init__(self, source: random.Random | Mapping[str, str]) -> None:
        """Draws from a random generator, or repeats what `made` held."""
        self._source = source
        self._asked: Counter[str] = Counter()
        self.made: dict[str, str] = {}
        """The choices that did not take their first option."""

    def pick(self, name: str, options: Sequence[T], chance: float | None = None) -> T:
        """`chance` is that of leaving the first option. Without it, all are equally likely."""
        if not options:
            raise Unfit(f"no option for {name}")
        self._asked[name] += 1
        if self._asked[name] > 1:
            name = f"{name} #{self._asked[name]}"
        if not isinstance(self._source, random.Random):
            labels = [str(option) for option in options]
            wanted = self._source.get(name)
            index = labels.index(wanted) if wanted in labels else 0
        elif chance is None or len(options) == 1:
            index = self._source.randrange(len(options))
        elif self._source.random() < chance:
            index = self._source.randrange(1, len(options))
        else:
            index = 0
        if str(options[index]) != str(options[0]):
            self.made[name] = str(options[index])
        return options[index]

    def rarely(self, name: str, options: Sequence[T]) -> T:
        return self.pick(name, options, 0.12)

    def flag(self, name: str, chance: float = 0.5) -> bool:
        return self.pick(name, (False, True), chance)
