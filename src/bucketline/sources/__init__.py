"""Where the files of a load come from."""
