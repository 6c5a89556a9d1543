"""The tables that any study gets, and the cells and notes from which the papers build theirs."""
