"""Bounds on a formula, well above real use, so that no text can exhaust time, memory or the stack."""

MAX_LENGTH = 200_000  # characters
MAX_NESTING = 100  # parentheses, calls and operators open at once
MAX_DEPTH = 150  # operations applied one upon another in one variable, as in I(a + b + c + ...)
MAX_TERMS = 10_000  # terms in the fixed part or in one random term; also the number of random terms
MAX_DEGREE = 32  # variables in one interaction
MAX_STEPS = 500_000  # terms formed while expanding the whole formula, repeats included
MAX_POLY_DEGREE = 25
