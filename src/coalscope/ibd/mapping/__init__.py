"""`ibd map`: dispersal and density across a landscape."""
