"""Logged decisions: learning from them, and estimating a policy's worth without trying it."""
