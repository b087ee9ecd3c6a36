"""The maths, in numpy and scipy. Throughout: n users, m items, rank k."""
