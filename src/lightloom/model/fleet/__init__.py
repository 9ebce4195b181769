"""Records of a fleet of optical modules: what they report, and their risks."""
