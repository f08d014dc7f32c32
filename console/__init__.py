"""What people and programs talk to. It holds no rules."""
