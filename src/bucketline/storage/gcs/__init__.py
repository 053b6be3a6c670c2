"""The store on Google Cloud Storage, with its credentials and its network."""
