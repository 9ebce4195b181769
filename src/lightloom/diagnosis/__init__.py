"""Who is at fault when a job hangs or is slow."""
