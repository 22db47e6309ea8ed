"""Transitions: samplers with their own state and a varying cost, which adapt to their own draws."""
