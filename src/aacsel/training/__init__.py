"""Recipes, augmentations, objectives and the training loop."""
