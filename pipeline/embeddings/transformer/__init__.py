"""A Hugging Face model as a source of token vectors."""
