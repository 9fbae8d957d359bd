"""Models of NumPy: its calls as graph operations. NumPy itself is asked for every dtype."""
