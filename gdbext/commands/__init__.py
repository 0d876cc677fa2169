"""Each command is declared once, in a module of `catalogue`.

Help, completion, the launcher's parser and the manual's reference all come from those declarations.
"""
