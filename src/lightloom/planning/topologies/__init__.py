"""Candidate sets of circuits, and the searches that find them."""
