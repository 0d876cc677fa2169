"""The process or core under study: its memory, object files, types and threads."""
