"""Learning from traffic that cannot be stepped: it asks, acts, and reports a reward later."""
