"""What requests compete for: memory, threads and temporary files."""
