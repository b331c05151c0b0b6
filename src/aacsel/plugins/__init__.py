"""Plugin hooks, discovery and options."""
