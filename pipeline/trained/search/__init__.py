"""Find the closest texts, and the duplicates, in a list. docs/search.md has the rules.

methods     what a trained model offers: `encode`, `index`, `rank`, `search` and `duplicates`
finding     the two searches
shortlist   the texts that one query is scored with: which to try next, and when there are enough
matcher     any system's vectors and scores for plain texts, in bounded memory
fallback    vectors for a system that has none of its own
index       encoded texts, in memory and on disk
pairing     which pairs are worth scoring, and in what order: pure functions on arrays
progress    a bar, or log lines, for a long step
"""
