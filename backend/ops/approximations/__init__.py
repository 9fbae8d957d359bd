"""Transcendental functions as formulas in lanes, which err by less than 1 ULP.

They rely on fused multiply-adds, and have no tables. Where rare operands would cost every element
some steps, NumPy's inner loop takes just those operands.
"""
