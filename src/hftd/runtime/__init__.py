"""What a computation takes from the machine: threads and random numbers."""
