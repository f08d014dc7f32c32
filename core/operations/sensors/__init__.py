"""Sensors: their latest values and readings, alarms, flags, registers and reports."""
