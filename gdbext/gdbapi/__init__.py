"""gdb's answers to Debugger, TypeSource and Control."""
