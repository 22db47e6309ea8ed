"""Chains of integrators and of transitions, and the ways of reading their paths."""
