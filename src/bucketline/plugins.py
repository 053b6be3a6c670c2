"""What other packages implement to add a store, a source, a destination or a format."""
