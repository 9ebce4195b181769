"""Other tools' descriptions of a collective's steps."""
