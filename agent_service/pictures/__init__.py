"""`stepwire show`: a run as pictures, or as an opponent."""
