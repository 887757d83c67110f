"""Commands, results, queries and rows, each declared once, and their wire formats."""
