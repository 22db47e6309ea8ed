"""How large a study may be. Each limit is checked before anything of that size is made."""

STUDY_BYTES = 1_000_000
NESTING = 32
PROBLEMS = 10_000
CASES = 200_000
RUNS = 2_000_000
DIMENSION = 10_000
