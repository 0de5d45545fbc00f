"""Programs to read and to run. None is part of the package."""
