"""The descent methods: gradient, coordinate and stochastic.

Each is an endless generator of `Stretch`es. With a rate it is exactly the textbook formula; without one it chooses
its own steps. `run.descend` decides when to stop.
"""
