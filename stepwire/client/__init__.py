"""The client of an environment service: over gRPC, as a private child, or in this process."""
