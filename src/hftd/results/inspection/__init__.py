"""The result of an inspection."""
