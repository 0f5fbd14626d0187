"""The typed results of work on logs, with their summaries and their stored files."""
