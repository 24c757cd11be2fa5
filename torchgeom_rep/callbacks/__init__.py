"""Lightning callbacks: collect embeddings, call a measure, log."""
