"""One module for each stage, with its `plan_<stage>()` and the functions that its tasks call."""
