"""gRPC channels, gRPC and HTTP servers, and their security."""
