"""Units, errors, files, progress and the kernel decorator."""
