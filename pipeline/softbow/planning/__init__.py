"""Binding arms to data, building the plan, estimating it, and running it until it is done."""
