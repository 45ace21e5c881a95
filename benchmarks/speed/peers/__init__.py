"""The other servers. Each takes its settings from the environment."""
