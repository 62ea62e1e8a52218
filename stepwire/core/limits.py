"""Limits that both client and server enforce. docs/protocol.md lists them for users."""

MESSAGE_BYTES = 64 << 20
FILE_BYTES = 48 << 20
NESTING = 16
COPIES = 1 << 20
TRANSITIONS = 1 << 25
LEASE_SECONDS = 300.0
SESSION_BYTES = 2 << 30
