"""Unchanged third-party servers and clients, with their default settings but no access log."""
