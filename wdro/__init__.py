"""Decisions from dirty data."""
