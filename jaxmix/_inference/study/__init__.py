"""Simulation studies: a grid of conditions in, a table out, and a folder to resume from."""
