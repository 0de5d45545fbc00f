"""Handles control flow: a region of scalar statements, its analysis, and its C."""
