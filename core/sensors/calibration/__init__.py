"""From a register and the rows of loggers to calibrated readings."""
