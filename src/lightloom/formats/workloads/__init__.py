"""Models, traces and measurements of a training job."""
