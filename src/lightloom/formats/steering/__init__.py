"""The files of `steer` and `train`."""
