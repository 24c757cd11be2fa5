"""Figures. Each function returns a matplotlib figure and leaves pyplot alone."""
