"""Finding a pipeline's mistakes before it runs."""
