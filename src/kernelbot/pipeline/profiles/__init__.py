"""What rocprofv3 measured: its databases and its statistics, on disk or in a commit."""
