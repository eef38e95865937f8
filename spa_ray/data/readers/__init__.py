"""One reader for each format. Each is imported when a file needs it."""
