"""A trial as a value, the one function that runs it, and what is stored of it. No Ray and no MLflow."""
