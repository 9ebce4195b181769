"""TriageGuard: which modules to act on first."""
