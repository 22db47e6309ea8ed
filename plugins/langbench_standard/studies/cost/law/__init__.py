"""Judging the whole law: what a run stores of its draws, their score, why it is poor, and its figures."""
