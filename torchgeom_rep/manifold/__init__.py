"""Spectral methods: the eigensolver, eigenmaps, vector diffusion maps and GEOMANCER."""
