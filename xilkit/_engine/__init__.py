"""All that is there for speed or for odd models. No formula lives here, and nobody needs to read it to learn."""
