"""Plain data and rules that both services share. Nothing here knows the wire."""
