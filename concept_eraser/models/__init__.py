"""What the core knows of a model: the Host protocol, families, fingerprints and sampling."""
