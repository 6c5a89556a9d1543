"""The report of any study: from recorded trials to exports, tables and figures. Nothing here imports torch."""
