"""What a training job leaves behind: its logs and its flight-recorder dumps."""
