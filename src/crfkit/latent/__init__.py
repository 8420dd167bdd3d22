"""State-space and latent-variable models."""
