"""Fitted models, which answer queries, save and load."""
