"""Each command as one Python call."""
