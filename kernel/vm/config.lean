# Laid over `config`, for counting instructions: compiled as a distribution would, with no checks.
CONFIG_CC_OPTIMIZE_FOR_PERFORMANCE=y
CONFIG_PREEMPT_VOLUNTARY=y
