"""The public corpora and the spaCy model: where they come from, and how they are downloaded."""
