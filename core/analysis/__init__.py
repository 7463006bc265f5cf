"""Quality control, embeddings, differential tests, scores and simulation."""
