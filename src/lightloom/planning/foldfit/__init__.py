"""FoldFit: demand matrices as matchings, on parallel switches and in time windows."""
