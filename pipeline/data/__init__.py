"""Fetch corpora, read pairs, tokenise and tag them."""
