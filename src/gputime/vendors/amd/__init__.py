"""AMD GPUs: architectures, occupancy, counters, the driver's files and code objects."""
