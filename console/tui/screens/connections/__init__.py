"""Connections, secrets and API keys."""

from console.tui.screens.connections.screen import ConnectionsScreen as ConnectionsScreen
