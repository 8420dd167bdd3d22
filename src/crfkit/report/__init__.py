"""One HTML page that shows how well a model does, and why."""
