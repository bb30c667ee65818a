"""Where the population lives: the outline that the user gives, and edges that the data reveal."""
