"""Small helpers that know nothing of explanations. Nobody needs to read them to learn."""
