"""Every generator, by name."""

from . import operators, patterns

GENERATORS = {generator.name: generator for generator in (*operators.generators(), *patterns.generators())}
