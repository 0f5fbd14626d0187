"""Local and server rules, and the schedules of step sizes and local steps."""
