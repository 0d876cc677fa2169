"""What a process can run out of, other than its heap."""
