"""Starts a command under a profile."""
