"""The compiler. It takes a graph and gives a program, and knows nothing of bytecode."""
