"""The crfkit command."""
