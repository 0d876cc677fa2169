"""`leak-trace`: the call stacks that allocate a group of blocks, sampled in the running daemon."""
