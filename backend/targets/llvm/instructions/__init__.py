"""LLVM's text form, and the primitives that formulas are written in."""
