"""Results as tables for the terminal, a paper or a spreadsheet."""
