"""The layers that come off a file before it is parsed: gzip, zip and PGP."""
