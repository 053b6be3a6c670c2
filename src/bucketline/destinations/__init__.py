"""Where loads land."""
