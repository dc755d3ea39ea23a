"""The language server. Only `server` and `positions` depend on the protocol."""
