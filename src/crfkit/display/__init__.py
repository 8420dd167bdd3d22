"""Plain data to something a person can look at."""
