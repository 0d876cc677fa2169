"""What gdbext knows about particular daemons: a folder for each product, listed in `registry`."""
