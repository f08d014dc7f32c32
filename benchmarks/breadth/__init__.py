"""Every source, step, target and format, on usual and unusual shapes, beside a hand-written floor."""
