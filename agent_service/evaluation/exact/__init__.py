"""Exact values, from a model that an environment offers. Learners never come here."""
