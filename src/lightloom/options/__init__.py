"""The options that a command and its Python function share. Nothing heavy is imported here."""
