"""The algorithm `auto`: the candidates, the search among them, and the blend of the best."""
