"""The circuits that a plan describes."""
