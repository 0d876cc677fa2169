"""Reading machine code backwards, to say where a value came from in the words of the source."""
