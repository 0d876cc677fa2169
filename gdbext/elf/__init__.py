"""Object files, cores and symbols."""
