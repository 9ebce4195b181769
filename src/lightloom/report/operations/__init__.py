"""What operators are told: verdicts, rankings and steering."""
