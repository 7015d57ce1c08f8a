"""Binding arms to data, building the plan, estimating it, and running it until it is done.

An arm gains something at each step, and each class holds the one before it: an `Arm` has settings,
a `BoundArm` its listed data, an `ExtractedArm` its descriptors (none at first), an `ArmPlan` its
splits, and an `ArmRun` its fits. The report gets an `ArmOutcome`.
"""
