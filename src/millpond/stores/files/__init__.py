"""Data objects that are files in a folder, on any file system and in any format."""
