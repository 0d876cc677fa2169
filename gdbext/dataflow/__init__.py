"""Where a register's value came from."""
