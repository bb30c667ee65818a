"""One population's size through time, from every signal that its data hold."""
