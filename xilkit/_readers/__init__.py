"""All that reads a user's or a publisher's data. Nobody needs to read it to learn."""
