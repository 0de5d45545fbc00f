"""Defines the records of what a replay checks and does, and the printer that turns them into Python."""
