"""The conformance tests that `stepwire check` runs against a server."""
