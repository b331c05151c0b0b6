"""The pool of models, and strategies that choose an ensemble from it."""
