"""Linear action values: tables, tile coding and plain weights, with their TD update."""
