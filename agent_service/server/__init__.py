"""`stepwire agent`: the learner as a service."""
