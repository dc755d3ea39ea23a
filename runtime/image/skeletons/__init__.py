"""Skeletons as graphs: their pixels, edges and branches."""
