"""Each kind of device: its capacity, its pools and its queues."""
