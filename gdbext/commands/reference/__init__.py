"""The declarations, written out for a shell, for `man` and for the manual."""
