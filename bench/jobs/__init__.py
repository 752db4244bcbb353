"""One module for each area. Its `measurements(folder)` yields timings, and may write scratch files there."""
