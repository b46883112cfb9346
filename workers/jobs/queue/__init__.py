"""Jobs and their parts: claims, leases and the pool of workers."""
