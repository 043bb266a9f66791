"""Where x86-64 passes each argument, as a place among the words of CallWords in calls.h."""

from __future__ import annotations

REGISTERS = 6
FLOAT_REGISTERS = 8
# Another release of CUDA may have more arguments under the same name.
SPARE_REGISTERS = 2
LEAST_STACK_WORDS = 12


class Layout:
    """Takes the arguments of one function, in order."""

    def __init__(self) -> None:
        self.registers = self.floats = self.stack = 0

    def add_words(self, count: int) -> int:
        """Returns the place of the first."""
        if count <= 2 and self.registers + count <= REGISTERS:
            self.registers += count
            return self.registers - count
        self.stack += count
        return REGISTERS + self.stack - count

    def add_float(self) -> None:
        self.floats += 1
        self.stack += self.floats > FLOAT_REGISTERS

    def is_short(self) -> bool:
        """Whether five registers are all that a stub has to pass on."""
        return self.registers <= REGISTERS - 1 - SPARE_REGISTERS and self.floats == self.stack == 0

    def stack_words(self) -> int:
        """How many a stub passes on otherwise. An even number keeps the stack aligned."""
        return max(LEAST_STACK_WORDS, self.stack + self.stack % 2)
