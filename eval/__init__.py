"""Servers, load tools and experiments. They drive syslace as a user does."""
