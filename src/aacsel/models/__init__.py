"""CNN14, CNN14-BART, and model folders."""
