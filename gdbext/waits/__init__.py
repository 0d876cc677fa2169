"""What each thread holds and waits for."""
