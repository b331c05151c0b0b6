"""The components that ship with aacsel, registered through the same hooks as any plugin."""
