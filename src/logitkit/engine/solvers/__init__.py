"""Minimisers of an objective. None knows how the data is stored."""
