"""Mail, webhooks and incidents, through an outbox."""
