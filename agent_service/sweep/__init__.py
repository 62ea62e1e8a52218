"""`stepwire sweep`: settings by seeds, on Ray."""
