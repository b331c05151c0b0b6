"""Beam search, sampling, token-level ensembles and caption-level consensus."""
