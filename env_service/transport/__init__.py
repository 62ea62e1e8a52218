"""The ways into the service: a gRPC port, dialling out, dm_env_rpc, and in process."""
