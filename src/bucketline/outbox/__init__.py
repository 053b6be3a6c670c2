"""Store and forward: writes wait on the local disk until they are delivered."""
