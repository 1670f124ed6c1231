"""How much one iteration computes and moves, counted from shapes and so alike for every runtime."""
