"""The tokeniser, the metrics, and the comparison of systems."""
