"""The methods, a short file each, with the round and the schedules that they share."""
