"""The analytic engine: the time of an iteration from the cost of each task, without playing any flow."""
