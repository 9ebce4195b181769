"""MSCCL's XML, read and written."""
