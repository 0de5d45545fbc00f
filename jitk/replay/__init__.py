"""What a replay checks and does, as records, and the printer that turns them into Python."""
