"""Work on many services at once: audit, protect, prune and redeploy."""
