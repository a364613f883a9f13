"""Random multi-node graphs, for the faults that single-operator tests miss."""

from passes.fuzzing.case import Case
from passes.fuzzing.generator import generate, generate_any

__all__ = ["Case", "generate", "generate_any"]
