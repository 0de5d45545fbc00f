"""What a call read, what must hold of it and what the call did, as records; and the printer that makes them Python."""
