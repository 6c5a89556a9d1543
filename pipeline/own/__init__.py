"""What users do with their own files: train, score, evaluate and compare."""
