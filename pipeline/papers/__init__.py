"""The papers that mpsim reproduces: their quoted figures, and their tables."""
