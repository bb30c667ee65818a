"""The engine that all methods share: a method states a `Problem`, and `fit` does the rest."""
