"""DeepMind's dm_env_rpc protocol, in both directions. It needs the extra dm-env-rpc."""
