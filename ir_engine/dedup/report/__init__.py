"""Duplicate reports and clean copies."""
