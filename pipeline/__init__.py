"""Everything around the models: data, embeddings, sweeps, records, reports and saved models."""
