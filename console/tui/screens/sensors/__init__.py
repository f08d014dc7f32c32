"""Sensors, with their charts, alarms, register and report."""

from console.tui.screens.sensors.screen import SensorsScreen as SensorsScreen
