"""The cost model's values, from nccl-tests."""
