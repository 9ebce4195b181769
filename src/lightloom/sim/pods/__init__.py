"""Pods behind optical switches, played one control interval at a time."""
