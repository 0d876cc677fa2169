"""The way in from gdb: its commands and printers."""
