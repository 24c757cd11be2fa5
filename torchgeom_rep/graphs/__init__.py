"""Graphs on points: neighbours, radius, spanning tree, Delaunay and components."""
