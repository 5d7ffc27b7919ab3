"""The Lab without its screen: what was painted, what was trained, and the file that keeps both."""
