"""The loop IR: a fused kernel as a nest of loops over terms."""
