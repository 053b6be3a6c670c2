"""A pipeline file as a model, with its expressions."""
