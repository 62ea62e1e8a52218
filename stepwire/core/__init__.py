"""Plain data and rules that both services share, with no gRPC or protobuf."""
