"""Find the closest texts, and the duplicates, in a list. docs/search.md has the rules."""
