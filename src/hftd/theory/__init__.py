"""What can be known without running: constants, limits, predicted errors and theorems."""
