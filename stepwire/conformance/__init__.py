"""The contract as tests that anyone can aim at a server: `stepwire check`."""
