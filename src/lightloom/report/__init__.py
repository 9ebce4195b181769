"""One result, rendered as a table, JSON or a self-contained HTML page."""
