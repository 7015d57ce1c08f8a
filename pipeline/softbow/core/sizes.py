"""The numbers of items at which softbow works another way. docs/scaling.md has them as a table."""

IN_PROCESS = 64
"""Up to so many, a saved model runs in the command's process, sooner than workers would start."""
IN_FORKS = 400
"""Up to so many, a run with shipped words takes seconds. It uses forks and no cluster, and each
item is a block, so that a new one redoes no other."""
FOR_SHARED_WORDS = 1000
"""Below this, `fit_on: auto` does not learn words from all items. Residuals sum to zero over the
items that a codebook was fitted to. Among few, that sets each against the others of its class."""
FOR_TUNING = 1600
"""`kda` and `ridge` tune on a sample of so many, since each try costs the cube of their number."""
FOR_SELF_TRAINING = 2000
"""The most unlabelled items that self-training takes."""
FOR_SUGGESTING = 2000
"""`suggest` chooses from a sample of so many unlabelled items, since it compares all pairs."""
FOR_KERNEL = 4000
"""Above this, the presets fit `ridge`, which needs no kernel matrix, and one fold holds out enough
to calibrate a model on."""
