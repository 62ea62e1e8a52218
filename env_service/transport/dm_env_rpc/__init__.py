"""Serves DeepMind's dm_env_rpc protocol. It needs the extra dm-env-rpc."""
