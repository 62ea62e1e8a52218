"""An environment on someone else's dm_env_rpc server."""
